;; References must survive collections, wherever the allocator keeps them. The test suite
;; allocates too little to start one.
(module
  (type $node (struct (field $value i64) (field $next (ref null $node))))
  (type $bytes (array (mut i8)))

  (func $litter (drop (array.new $bytes (i32.const 0x55) (i32.const 20000))))

  (func $node (param $value i64) (param $next (ref null $node)) (result (ref $node))
    (call $litter)
    (struct.new $node (local.get $value) (local.get $next)))

  (func $sum (param $list (ref null $node)) (result i64) (local $sum i64)
    (block $end
      (loop $each
        (local.set $sum
          (i64.add (struct.get $node $value (br_on_null $end (local.get $list))) (local.get $sum)))
        (local.set $list (struct.get $node $next (local.get $list)))
        (call $litter)
        (br $each)))
    (local.get $sum))

  ;; Three lists take turns at growing, so the references move between variables.
  (func (export "rotate") (param $count i64) (result i64 i64 i64)
    (local $a (ref null $node)) (local $b (ref null $node)) (local $c (ref null $node))
    (loop $each
      (local.get $b)
      (local.get $c)
      (local.set $c (call $node (local.get $count) (local.get $a)))
      (local.set $b)
      (local.set $a)
      (br_if $each
        (i64.ne (local.tee $count (i64.sub (local.get $count) (i64.const 1))) (i64.const 0))))
    (call $sum (local.get $a))
    (call $sum (local.get $b))
    (call $sum (local.get $c)))

  ;; Each frame holds a reference while those below it collect, and while one of them throws.
  (tag $bottom (param (ref $node)))
  (func $descend (export "descend") (param $depth i64) (result i64) (local $mine (ref null $node))
    (local.set $mine (call $node (local.get $depth) (ref.null $node)))
    (if (i64.eqz (local.get $depth))
      (then (throw $bottom (call $node (i64.const 1000000) (local.get $mine)))))
    (block $done (result i64)
      (block $caught (result (ref $node))
        (try_table (catch $bottom $caught)
          (br $done (call $descend (i64.sub (local.get $depth) (i64.const 1)))))
        (unreachable))
      (call $sum))
    (i64.add (call $sum (local.get $mine)))))

(assert_return (invoke "rotate" (i64.const 900))
  (i64.const 135450) (i64.const 135150) (i64.const 134850))
(assert_return (invoke "descend" (i64.const 500)) (i64.const 1125250))
