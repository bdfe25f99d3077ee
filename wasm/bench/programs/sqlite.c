// Fills, indexes, joins, groups and updates tables in memory.
#include "bench.h"
#include "sqlite3.h"

static const char script[] =
    "CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, region INTEGER);"
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)"
    "  INSERT INTO customers SELECT i, printf('name %x', i * 2654435761 % 1000003), i % 37 FROM n;"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000)"
    "  INSERT INTO orders SELECT i, i * 7919 % 5000 + 1, i * 31 % 1000 / 4.0,"
    "    hex(i * 40503 % 65521) FROM n;"
    "CREATE INDEX by_customer ON orders(customer, amount);"
    "CREATE INDEX by_note ON orders(note);"
    "SELECT region, count(*), sum(amount) FROM orders JOIN customers ON customer = customers.id"
    "  GROUP BY region ORDER BY 3 DESC, 1;"
    "SELECT count(DISTINCT note) FROM orders WHERE note LIKE '%3_35%';"
    "UPDATE orders SET amount = amount * 2, note = note || 'x' WHERE id % 3 = 0;"
    "DELETE FROM orders WHERE amount < 40;"
    "SELECT name, (SELECT max(amount) FROM orders WHERE customer = c.id) AS most"
    "  FROM customers c ORDER BY most DESC, name LIMIT 50;"
    "SELECT sum(place) FROM"
    "  (SELECT rank() OVER (PARTITION BY customer ORDER BY amount) AS place FROM orders);";

static int no_randomness(sqlite3_vfs *vfs, int size, char *bytes) { return 0; }

// A database in memory needs no file system, but SQLite wants one registered.
int sqlite3_os_init(void) {
    static sqlite3_vfs vfs = {
        .iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = no_randomness};
    return sqlite3_vfs_register(&vfs, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int absorb_row(void *unused, int count, char **values, char **names) {
    for (int i = 0; i < count; i++)
        absorb(values[i], strlen(values[i]));
    return 0;
}

int main(void) {
    sqlite3 *database;
    REQUIRE(sqlite3_open(":memory:", &database) == SQLITE_OK);
    bench_start();
    REQUIRE(sqlite3_exec(database, script, absorb_row, NULL, NULL) == SQLITE_OK);
    bench_end();
    return check(0xf11cda25e6917dfa);
}
