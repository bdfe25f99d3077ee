;; Exceptions and stack overflow meet frames that tail calls have resized, or that never call.
(module
  (tag $odd (param i64))

  (func $wide (param i64 i64 i64 i64 i64 i64 i64 i64 i64 i64) (result i64)
    (if (i32.wrap_i64 (i64.and (local.get 0) (i64.const 1)))
      (then (throw $odd (i64.add (local.get 8) (local.get 9)))))
    (i64.sub (local.get 9) (local.get 7)))

  (func $narrow (param $n i64) (result i64)
    (return_call $wide (local.get $n) (i64.const 1) (i64.const 2) (i64.const 3) (i64.const 4)
      (i64.const 5) (i64.const 6) (i64.const 7) (i64.const 8) (local.get $n)))

  ;; Values of every register class live through both the return and the catch.
  (func (export "survive") (param $n i64) (result i64 i64 f64 v128)
    (local $returned i64) (local $caught i64) (local $float f64) (local $lanes v128)
    (loop $each
      (block $next
        (block $catch (result i64)
          (try_table (catch $odd $catch)
            (local.set $returned (i64.add (local.get $returned) (call $narrow (local.get $n)))))
          (local.set $float (f64.add (local.get $float) (f64.const 0.5)))
          (br $next))
        (local.set $caught (i64.add (local.get $caught)))
        (local.set $lanes (i32x4.add (local.get $lanes) (v128.const i32x4 1 2 3 4))))
      (br_if $each (i64.ne (local.tee $n (i64.sub (local.get $n) (i64.const 1))) (i64.const 0))))
    (local.get $returned) (local.get $caught) (local.get $float) (local.get $lanes))

  ;; The early return may skip the frame. The other path must still check the stack.
  (func $deep (export "deep") (param $n i32) (result i32)
    (if (i32.eqz (local.get $n)) (then (return (i32.const 0))))
    (i32.xor (call $deep (i32.sub (local.get $n) (i32.const 1))) (local.get $n))))

(assert_return (invoke "survive" (i64.const 100))
  (i64.const 2200) (i64.const 2900) (f64.const 25) (v128.const i32x4 50 100 150 200))
(assert_return (invoke "deep" (i32.const 1000)) (i32.const 1000))
(assert_exhaustion (invoke "deep" (i32.const -1)) "call stack exhausted")
