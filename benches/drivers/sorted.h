// Sorting all the records in memory first, the quickest way to fill an ordered store with small ones.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <span>

#include "peer.h"

class SortedRecords {
 public:
  // Reads stdin, and sorts it as one range of keys for each thread.
  explicit SortedRecords(const Job& job) {
    char* free = reserve<char>();
    Entry *first = reserve<Entry>(), *last = first;
    count_ = for_each_record(job, [&](Bytes key, Bytes value) {
      *last++ = {prefix_of(key), free, uint32_t(key.size()), uint32_t(value.size())};
      free = std::copy(value.begin(), value.end(), std::copy(key.begin(), key.end(), free));
    });

    std::vector<Entry> sample;
    for (uint64_t at = 0; at < count_; at += 1 + count_ / 1000) sample.push_back(first[at]);
    std::sort(sample.begin(), sample.end());
    for (size_t range = 1; range < job.threads && count_; range++) {
      Prefix limit = sample[sample.size() * range / job.threads].prefix;
      Entry* end = std::partition(first, last, [&](const Entry& entry) { return entry.prefix < limit; });
      if (end != first) ranges_.emplace_back(first, end);
      first = end;
    }
    if (first != last) ranges_.emplace_back(first, last);
    in_parallel(ranges(), [&](size_t range) { std::sort(ranges_[range].begin(), ranges_[range].end()); });
  }

  uint64_t count() const { return count_; }
  size_t ranges() const { return ranges_.size(); }

  // Calls take(numbered key, value) for each record of a range.
  template <class Take>
  void for_each(size_t range, Take take) const {
    constexpr size_t AHEAD = 8;
    std::span<Entry> entries = ranges_[range];
    std::string room;
    uint32_t number = 0;
    for (size_t at = 0; at < entries.size(); at++) {
      if (at + AHEAD < entries.size()) entries[at + AHEAD].prefetch();
      number = at && entries[at - 1].key() == entries[at].key() ? number + 1 : 0;
      take(numbered_key(entries[at].key(), number, room), entries[at].value());
    }
  }

 private:
  using Prefix = unsigned __int128;

  struct Entry {
    Prefix prefix;
    const char* bytes;
    uint32_t key_size, value_size;

    Bytes key() const { return {bytes, key_size}; }
    Bytes value() const { return {bytes + key_size, value_size}; }

    void prefetch() const {
      for (size_t at = 0; at < key_size + value_size; at += 64) __builtin_prefetch(bytes + at);
    }

    bool operator<(const Entry& other) const {
      if (prefix != other.prefix) return prefix < other.prefix;
      bool prefix_is_all = std::max(key_size, other.key_size) <= sizeof prefix;
      int order = prefix_is_all ? 0 : key().compare(other.key());
      return order ? order < 0 : bytes < other.bytes;
    }
  };

  static Prefix prefix_of(Bytes key) {
    Prefix prefix = 0;
    key.copy((char*)&prefix, sizeof prefix);
    return std::byteswap(prefix);
  }

  // Address space for more than any workload; only what is touched takes memory.
  template <class Item>
  static Item* reserve() {
    constexpr size_t SIZE = size_t(1) << 38;
    void* start =
        mmap(nullptr, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(start != MAP_FAILED, "reserve memory");
    madvise(start, SIZE, MADV_HUGEPAGE);
    return static_cast<Item*>(start);
  }

  uint64_t count_;
  std::vector<std::span<Entry>> ranges_;
};
