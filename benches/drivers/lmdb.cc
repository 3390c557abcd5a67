// LMDB, synced once at the end. Small records are sorted and appended; blobs are put as they come.
// MDB_DUPSORT would not do: it reorders a key's values, and takes none over 511 bytes.

#include <lmdb.h>

#include "sorted.h"

void check(int status) {
  if (status) fail(mdb_strerror(status));
}

MDB_val to_val(Bytes bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }
Bytes to_bytes(MDB_val val) { return {static_cast<const char*>(val.mv_data), val.mv_size}; }

MDB_env* open_environment(const Job& job, unsigned flags) {
  MDB_env* environment;
  check(mdb_env_create(&environment));
  check(mdb_env_set_mapsize(environment, size_t(1) << 38));
  check(mdb_env_open(environment, job.file().c_str(), flags | MDB_NOSUBDIR | MDB_NOLOCK, 0644));
  return environment;
}

MDB_cursor* open_cursor(MDB_env* environment, unsigned flags) {
  MDB_txn* transaction;
  MDB_dbi table;
  MDB_cursor* cursor;
  check(mdb_txn_begin(environment, nullptr, flags, &transaction));
  check(mdb_dbi_open(transaction, nullptr, 0, &table));
  check(mdb_cursor_open(transaction, table, &cursor));
  return cursor;
}

uint64_t load(const Job& job) {
  MDB_env* environment = open_environment(job, MDB_NOSYNC | MDB_NOMEMINIT);
  int file;
  check(mdb_env_get_fd(environment, &file));
  WriteBack write_back(file);
  MDB_cursor* cursor = open_cursor(environment, 0);
  auto put = [&](Bytes key, Bytes value) {
    MDB_val key_val = to_val(key), value_val = to_val(value);
    check(mdb_cursor_put(cursor, &key_val, &value_val, job.blobs ? 0 : MDB_APPEND));
    // A commit hands the pages to the kernel, and lets LMDB use their memory again.
    if (write_back.due_after(key.size() + value.size())) {
      check(mdb_txn_commit(mdb_cursor_txn(cursor)));
      write_back.start();
      cursor = open_cursor(environment, 0);
    }
  };

  uint64_t count = 0;
  if (job.blobs) {
    std::string room;
    count = for_each_record(job, [&](Bytes key, Bytes value) {
      put(job.images ? key : numbered_key(key, count++, room), value);
    });
  } else {
    SortedRecords records(job);
    for (size_t range = 0; range < records.ranges(); range++) records.for_each(range, put);
    count = records.count();
  }
  check(mdb_txn_commit(mdb_cursor_txn(cursor)));
  return count;
}

void get(const Job& job) {
  MDB_env* environment = open_environment(job, MDB_RDONLY);
  answer_keys(job, [&] {
    return [cursor = open_cursor(environment, MDB_RDONLY)](Bytes key, auto emit) {
      MDB_val found = to_val(key), value;
      int status = mdb_cursor_get(cursor, &found, &value, MDB_SET_RANGE);
      for (; !status && belongs_to(to_bytes(found), key);
           status = mdb_cursor_get(cursor, &found, &value, MDB_NEXT))
        emit(to_bytes(value));
    };
  });
}
