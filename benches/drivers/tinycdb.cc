// tinycdb: records are appended as they come, and a key's values are found in that order.

#include <cdb.h>

#include "peer.h"

uint64_t load(const Job& job) {
  int file = open(job.file().c_str(), O_RDWR | O_CREAT | O_TRUNC, 0644);
  cdb_make maker;
  require(file >= 0 && cdb_make_start(&maker, file) == 0, "create the file");
  WriteBack write_back(file);
  uint64_t count = for_each_record(job, [&](Bytes key, Bytes value) {
    require(cdb_make_add(&maker, key.data(), key.size(), value.data(), value.size()) == 0,
            "add a record (a cdb holds at most 4 GiB)");
    if (write_back.due_after(key.size() + value.size())) write_back.start();
  });
  require(cdb_make_finish(&maker) == 0, "write the index");
  return count;
}

void get(const Job& job) {
  cdb shared;
  require(cdb_init(&shared, open(job.file().c_str(), O_RDONLY)) == 0, "open the file");
  answer_keys(job, [&] {
    return [own = shared](Bytes key, auto emit) mutable {
      struct cdb_find finder;
      cdb_findinit(&finder, &own, key.data(), key.size());
      while (cdb_findnext(&finder) > 0) emit(Bytes((const char*)cdb_getdata(&own), cdb_datalen(&own)));
    };
  });
}
