;;! gc = true

;; The header turns on what `gc` builds on, and nothing else.
(assert_invalid (module (memory 1) (memory 1)) "multiple memories")

;; A collection at a chosen place, while references live only in locals and on the operand stack.
(module
  (import "wasmtime" "gc" (func $collect))
  (type $cell (struct (field i64)))

  (func $cell (param i64) (result (ref $cell))
    (call $collect)
    (struct.new $cell (local.get 0)))

  (func $difference (param (ref $cell) (ref $cell)) (result i64)
    (call $collect)
    (i64.sub (struct.get $cell 0 (local.get 0)) (struct.get $cell 0 (local.get 1))))

  (func (export "survive") (result i64) (local $kept (ref $cell))
    (local.set $kept (call $cell (i64.const 500)))
    (call $difference (call $cell (i64.const 70)) (call $cell (i64.const 3)))
    (i64.add (struct.get $cell 0 (local.get $kept)))))

(assert_return (invoke "survive") (i64.const 567))
