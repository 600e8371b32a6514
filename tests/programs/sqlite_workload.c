// Drives SQLite with one of two applications that share no statement: `train` keeps a shop's
// orders, and `score` keeps a forum. Prints a checksum of every row that the queries return.
//
//     sqlite_workload train|score ROWS
//
// Time is proportional to ROWS, since each round starts a new database of bounded size.
#include <sqlite3.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS_PER_ROUND = 2000 };

// In `sql`, :id is a random row number, :n a number below 1000 and :text a few words.
struct step {
    int per_thousand_rows; // 0 runs the step once.
    const char *sql;
};

static const struct step shop[] = {
    {0, "CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT NOT NULL, region INT)"},
    {0, "CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INT, item TEXT, price REAL, "
        "quantity INT CHECK(quantity >= 0))"},
    {0, "CREATE TABLE stock(item TEXT PRIMARY KEY, sold INT) WITHOUT ROWID"},
    {0, "CREATE TABLE audit(sale INT, was REAL)"},
    {0, "CREATE INDEX by_customer ON sale(customer, price)"},
    {0, "CREATE TRIGGER repriced AFTER UPDATE OF price ON sale "
        "BEGIN INSERT INTO audit VALUES(old.id, old.price); END"},
    {0, "BEGIN"},
    {500, "INSERT INTO customer(name, region) VALUES(:text, :n % 20)"},
    {1000, "INSERT INTO sale VALUES(NULL, :id / 2, :text, :n / 4.0, :n % 9)"},
    {400, "INSERT INTO stock VALUES(substr(:text, 1, 5), 1) "
          "ON CONFLICT DO UPDATE SET sold = sold + 1"},
    {0, "COMMIT"},
    {0, "CREATE INDEX by_name ON customer(name)"},
    {600, "SELECT item, price FROM sale WHERE id = :id"},
    {200, "SELECT id, name FROM customer WHERE name >= :text ORDER BY name LIMIT 4"},
    {200, "SELECT c.name, sum(s.price * s.quantity) FROM customer c "
          "JOIN sale s ON s.customer = c.id WHERE c.id BETWEEN :id / 2 AND :id / 2 + 3 GROUP BY 1"},
    {0, "SELECT region, count(*), avg(price), max(item) FROM sale "
        "LEFT JOIN customer ON customer.id = customer GROUP BY region HAVING count(*) > 1"},
    {0, "SELECT upper(item), length(item) FROM sale WHERE item LIKE '%ra%' ORDER BY price, id"},
    {0, "SELECT count(DISTINCT item) FROM sale WHERE customer IN "
        "(SELECT id FROM customer WHERE region < 9)"},
    {0, "SELECT id, rank() OVER (PARTITION BY quantity ORDER BY price) FROM sale WHERE id % 4 = 0"},
    {0, "WITH RECURSIVE day(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM day WHERE n < :id / 4) "
        "SELECT printf('%d: %s', n, item) FROM day JOIN sale ON id = n"},
    {200, "UPDATE sale SET price = price + 1, item = item || '!' WHERE id = :id"},
    {100, "DELETE FROM sale WHERE customer = :id / 2"},
    {0, "SELECT item FROM stock WHERE sold > 1 UNION SELECT name FROM customer WHERE region = 3"},
    {0, "SELECT count(*), total(was) FROM audit"},
    {0, NULL},
};

static const struct step forum[] = {
    {0, "CREATE TABLE member(id INTEGER PRIMARY KEY, nick TEXT, karma INT DEFAULT 0)"},
    {0, "CREATE TABLE post(id INTEGER PRIMARY KEY, author INT, parent INT, body TEXT, votes INT)"},
    {0, "CREATE TABLE tag(label TEXT, post INT, UNIQUE(label, post))"},
    {0, "CREATE INDEX replies ON post(parent)"},
    {0, "CREATE VIEW popular AS SELECT * FROM post WHERE votes > 700"},
    {0, "BEGIN"},
    {250, "INSERT INTO member(nick) VALUES(lower(:text))"},
    {1000, "INSERT INTO post(author, parent, body, votes) "
           "VALUES(:n % 250, :id, :text || ' ' || :text, :n)"},
    {700, "INSERT OR IGNORE INTO tag VALUES(substr(:text, 1, 4), :id)"},
    {300, "UPDATE member SET karma = karma + :n WHERE id = :id / 4"},
    {0, "COMMIT"},
    {0, "CREATE INDEX written ON post(author, votes DESC)"},
    {400, "SELECT nick, body FROM post JOIN member ON member.id = author WHERE post.id = :id"},
    {150, "SELECT id, votes FROM post WHERE author = :n % 250 ORDER BY votes DESC LIMIT 5"},
    {100, "SELECT count(*), min(post) FROM tag WHERE label = substr(:text, 1, 4)"},
    {60, "WITH RECURSIVE thread(id) AS (SELECT :id UNION SELECT post.id FROM post, thread "
         "WHERE parent = thread.id LIMIT 12) SELECT sum(id) FROM thread"},
    {0, "SELECT label, count(*), sum(votes) FROM tag JOIN post ON post.id = post "
        "GROUP BY label ORDER BY 2 DESC, 1"},
    {0, "SELECT replace(body, 'a', 'A') FROM popular WHERE body LIKE '%to%' ORDER BY body, id"},
    {0, "SELECT nick, CASE WHEN karma > 500 THEN 'old' ELSE 'new' END FROM member WHERE EXISTS "
        "(SELECT 1 FROM popular WHERE author = member.id) ORDER BY karma, id"},
    {0, "SELECT DISTINCT votes / 10 FROM post EXCEPT SELECT karma FROM member"},
    {150, "UPDATE post SET votes = votes + 1 WHERE parent = :id"},
    {120, "DELETE FROM post WHERE id = :id"},
    {0, "SELECT count(*), avg(length(body)) FROM post"},
    {0, NULL},
};

static uint64_t random_state, checksum, rows_returned;

static int random_below(int limit) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (int)((random_state >> 33) % (uint64_t)limit);
}

static void bind_words(sqlite3_stmt *statement, int index) {
    char text[32];
    int length = 0;
    for (int syllables = 3 + random_below(7); syllables; syllables--) {
        text[length++] = "bdklmnrst"[random_below(9)];
        text[length++] = "aeiou"[random_below(5)];
        if (!random_below(4))
            text[length++] = ' ';
    }
    sqlite3_bind_text(statement, index, text, length, SQLITE_TRANSIENT);
}

static void bind_parameters(sqlite3_stmt *statement, int rows) {
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        char kind = sqlite3_bind_parameter_name(statement, i)[1];
        if (kind == 't')
            bind_words(statement, i);
        else
            sqlite3_bind_int(statement, i, random_below(kind == 'i' ? rows : 1000));
    }
}

static void add_row_to_checksum(sqlite3_stmt *statement) {
    rows_returned++;
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        if (sqlite3_column_type(statement, i) == SQLITE_TEXT)
            checksum += *sqlite3_column_text(statement, i) + sqlite3_column_bytes(statement, i);
        else
            checksum += (uint64_t)sqlite3_column_int64(statement, i);
        checksum *= 1099511628211U;
    }
}

static void check(sqlite3 *db, int status, const char *sql) {
    if (status != SQLITE_OK) {
        fprintf(stderr, "%s: %s\n", sql, sqlite3_errmsg(db));
        exit(1);
    }
}

static void run_step(sqlite3 *db, const struct step *step, int rows) {
    sqlite3_stmt *statement = NULL;
    for (int i = 0; i <= step->per_thousand_rows * rows / 1000; i++) {
        if (i % 16 == 0) { // Applications keep some statements and compile others anew.
            sqlite3_finalize(statement);
            check(db, sqlite3_prepare_v2(db, step->sql, -1, &statement, NULL), step->sql);
        }
        bind_parameters(statement, rows);
        while (sqlite3_step(statement) == SQLITE_ROW)
            add_row_to_checksum(statement);
        check(db, sqlite3_reset(statement), step->sql);
    }
    sqlite3_finalize(statement);
}

int main(int argc, char **argv) {
    if (argc != 3 || (strcmp(argv[1], "train") != 0 && strcmp(argv[1], "score") != 0)) {
        fprintf(stderr, "usage: %s train|score ROWS\n", argv[0]);
        return 2;
    }
    const struct step *steps = strcmp(argv[1], "train") == 0 ? shop : forum;
    random_state = steps == shop ? 1 : 2;
    for (long left = strtol(argv[2], NULL, 10); left > 0; left -= ROWS_PER_ROUND) {
        sqlite3 *db;
        int status = sqlite3_open(":memory:", &db);
        check(db, status, "open");
        for (const struct step *step = steps; step->sql; step++)
            run_step(db, step, left < ROWS_PER_ROUND ? (int)left : ROWS_PER_ROUND);
        sqlite3_close(db);
    }
    printf("%llu rows, checksum %016llx\n", (unsigned long long)rows_returned,
           (unsigned long long)checksum);
    return 0;
}
