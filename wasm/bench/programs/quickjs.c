// Interprets a script with calls, objects, arrays, maps, JSON and regular expressions.
#include "bench.h"
#include "quickjs.h"

static const char script[] =
    "const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);\n"
    "class Point {\n"
    "  constructor(x, y) { this.x = x; this.y = y; }\n"
    "  plus(other) { return new Point(this.x + other.x, this.y + other.y); }\n"
    "}\n"
    "function main() {\n"
    "  let sum = new Point(0, 0.5), seed = 1, primes = 0;\n"
    "  for (let i = 0; i < 100000; i++) sum = sum.plus(new Point(i & 7, i / 3));\n"
    "  const composite = new Uint8Array(400000);\n"
    "  for (let i = 2; i < composite.length; i++) {\n"
    "    if (composite[i]) continue;\n"
    "    primes++;\n"
    "    for (let j = i * i; j < composite.length; j += i) composite[j] = 1;\n"
    "  }\n"
    "  const rows = [], counts = new Map();\n"
    "  for (let id = 0; id < 12000; id++) {\n"
    "    seed = Math.imul(seed, 1103515245) + 12345 >>> 1;\n"
    "    rows.push({id, name: seed.toString(36), group: seed % 251});\n"
    "    counts.set(seed % 4093, (counts.get(seed % 4093) ?? 0) + 1);\n"
    "  }\n"
    "  rows.sort((a, b) => a.group - b.group || a.id - b.id);\n"
    "  const text = JSON.stringify(rows), matches = text.match(/[a-f]\\d+[a-z]/g).length;\n"
    "  return [fib(27), sum.x, sum.y, primes, counts.size, matches, JSON.parse(text)[77].name];\n"
    "}\n"
    "main().join();\n";

int main(void) {
    JSContext *js = JS_NewContext(JS_NewRuntime());
    bench_start();
    JSValue value = JS_Eval(js, script, sizeof script - 1, "script", JS_EVAL_TYPE_GLOBAL);
    bench_end();
    REQUIRE(!JS_IsException(value));
    const char *result = JS_ToCString(js, value);
    absorb(result, strlen(result));
    return check(0x72ff47c7a800d68a);
}
