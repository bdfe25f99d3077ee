// Interprets a script with calls, tables, strings and arithmetic.
#include "bench.h"
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end\n"
    "local function tree(d) if d == 0 then return {} end return {tree(d - 1), tree(d - 1)} end\n"
    "local function size(t) if t[1] then return 1 + size(t[1]) + size(t[2]) end return 1 end\n"
    "local composite, primes = {}, 0\n"
    "for i = 2, 400000 do\n"
    "  if not composite[i] then\n"
    "    primes = primes + 1\n"
    "    for j = i * i, 400000, i do composite[j] = true end\n"
    "  end\n"
    "end\n"
    "local words, seed = {}, 1\n"
    "for i = 1, 30000 do\n"
    "  seed = (seed * 1103515245 + 12345) % 2147483648\n"
    "  words[i] = string.format('%x-%d', seed, i % 97)\n"
    "end\n"
    "table.sort(words)\n"
    "local _, matches = table.concat(words, ' '):gsub('%a%d+%-', string.upper)\n"
    "local area = 0.0\n"
    "for i = 1, 600000 do local x = i / 600000; area = area + math.sqrt(1 - x * x) end\n"
    "return table.concat({fib(29), size(tree(16)), primes, words[777], matches, area}, ' ')\n";

int main(void) {
    lua_State *lua = luaL_newstate();
    luaL_requiref(lua, "math", luaopen_math, 1);
    luaL_requiref(lua, "string", luaopen_string, 1);
    luaL_requiref(lua, "table", luaopen_table, 1);
    bench_start();
    REQUIRE(luaL_dostring(lua, script) == LUA_OK);
    bench_end();
    const char *result = lua_tostring(lua, -1);
    absorb(result, strlen(result));
    return check(0xf0bc488e5db877b6);
}
