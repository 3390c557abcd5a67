// RocksDB with lz4, or WITH_ZSTD at blobpack's default level and block size. Small records are sorted,
// written as table files on all threads and ingested, which leaves nothing to compact. Blobs are put as
// they come, with no log, and go to blob files.

#include <rocksdb/db.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>

#include <memory>

#include "sorted.h"

void check(const rocksdb::Status& status) {
  if (!status.ok()) fail(status.ToString());
}

rocksdb::Options options_for(const Job& job) {
  rocksdb::Options options;
  options.PrepareForBulkLoad();
  options.create_if_missing = true;
  options.compression = rocksdb::kLZ4Compression;
  options.enable_blob_files = job.blobs;
  options.write_buffer_size = 16 << 20;
  options.bytes_per_sync = 8 << 20;
  // Checksums stay on, but a block cache only slows lookups that seldom meet a block twice.
  // A fault in a cold mapping reads far more than its block.
  options.allow_mmap_reads = !job.cold;
  rocksdb::BlockBasedTableOptions table;
  table.no_block_cache = true;
#ifdef WITH_ZSTD
  options.compression = rocksdb::kZSTD;
  options.compression_opts.level = 1;
  table.block_size = 32 << 10;
#endif
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

uint64_t put_blobs(const Job& job, rocksdb::DB& db) {
  rocksdb::WriteOptions unlogged;
  unlogged.disableWAL = true;
  std::string room;
  uint64_t count = 0;
  for_each_record(
      job, [&](Bytes key, Bytes value) { check(db.Put(unlogged, numbered_key(key, count++, room), value)); });
  check(db.Flush({}));
  return count;
}

uint64_t ingest_sorted(const Job& job, rocksdb::DB& db) {
  SortedRecords records(job);
  std::vector<std::string> tables(records.ranges());
  in_parallel(records.ranges(), [&](size_t range) {
    rocksdb::Options options = options_for(job);
    rocksdb::SstFileWriter writer(rocksdb::EnvOptions(options), options, nullptr,
                                  /*invalidate_page_cache=*/false);
    check(writer.Open(tables[range] = job.folder + "/range-" + std::to_string(range)));
    records.for_each(range, [&](Bytes key, Bytes value) { check(writer.Put(key, value)); });
    check(writer.Finish());
  });
  rocksdb::IngestExternalFileOptions ingest;
  ingest.move_files = true;
  check(db.IngestExternalFile(tables, ingest));
  return records.count();
}

uint64_t load(const Job& job) {
  rocksdb::DB* opened;
  check(rocksdb::DB::Open(options_for(job), job.folder, &opened));
  std::unique_ptr<rocksdb::DB> db(opened);
  return job.blobs ? put_blobs(job, *db) : ingest_sorted(job, *db);
}

void get(const Job& job) {
  rocksdb::DB* db;
  check(rocksdb::DB::OpenForReadOnly(options_for(job), job.folder, &db));
  answer_keys(job, [&] {
    return [cursor = std::unique_ptr<rocksdb::Iterator>(db->NewIterator({}))](Bytes key, auto emit) {
      for (cursor->Seek(key); cursor->Valid() && belongs_to(cursor->key().ToStringView(), key);
           cursor->Next())
        emit(cursor->value().ToStringView());
      check(cursor->status());
    };
  });
}
