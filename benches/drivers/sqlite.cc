// SQLite: one transaction with no journal, and the index built afterwards on all threads.

#include <sqlite3.h>

#include "peer.h"

class Database {
 public:
  Database(const Job& job, int flags) {
    check(sqlite3_open_v2(job.file().c_str(), &handle_, flags | SQLITE_OPEN_NOMUTEX, nullptr));
  }

  void check(int status, int expected = SQLITE_OK) const {
    if (status != expected) fail(sqlite3_errmsg(handle_));
  }

  void run(const std::string& sql) { check(sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr)); }

  sqlite3_stmt* prepare(const char* sql) {
    sqlite3_stmt* statement;
    check(sqlite3_prepare_v2(handle_, sql, -1, &statement, nullptr));
    return statement;
  }

 private:
  sqlite3* handle_;
};

uint64_t load(const Job& job) {
  sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  Database db(job, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
  db.run(
      "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA threads = " +
      std::to_string(job.threads) +
      ";"
      "BEGIN; CREATE TABLE records (key TEXT, value BLOB)");
  WriteBack write_back(open(job.file().c_str(), O_RDONLY));
  sqlite3_stmt* insert = db.prepare("INSERT INTO records VALUES (?, ?)");
  uint64_t count = for_each_record(job, [&](Bytes key, Bytes value) {
    sqlite3_bind_text(insert, 1, key.data(), key.size(), SQLITE_STATIC);
    sqlite3_bind_blob(insert, 2, value.data(), value.size(), SQLITE_STATIC);
    db.check(sqlite3_step(insert), SQLITE_DONE);
    sqlite3_reset(insert);
    if (write_back.due_after(key.size() + value.size())) write_back.start();
  });
  db.run("PRAGMA cache_size = -32768; CREATE INDEX by_key ON records (key); COMMIT");
  return count;
}

void get(const Job& job) {
  answer_keys(job, [&] {
    Database db(job, SQLITE_OPEN_READONLY);
    db.run("PRAGMA mmap_size = 2147418112; BEGIN");
    return [select = db.prepare("SELECT value FROM records WHERE key = ? ORDER BY rowid")](Bytes key,
                                                                                           auto emit) {
      sqlite3_bind_text(select, 1, key.data(), key.size(), SQLITE_STATIC);
      while (sqlite3_step(select) == SQLITE_ROW) {
        auto value = static_cast<const char*>(sqlite3_column_blob(select, 0));
        emit(Bytes(value, sqlite3_column_bytes(select, 0)));
      }
      sqlite3_reset(select);
    };
  });
}
