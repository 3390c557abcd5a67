// Made-up records. Each is a function of the seed and its number alone, so any thread can make any
// of them, and the right answer to a lookup can be worked out without reading the inputs.
#pragma once

#include <array>
#include <charconv>

#include "../drivers/common.h"

// SplitMix64's finaliser, which maps distinct numbers to distinct numbers.
inline uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

struct Random {
  uint64_t state;

  uint64_t operator()() { return mix(state += 0x9e3779b97f4a7c15); }
  uint64_t below(uint64_t limit) { return (unsigned __int128)(*this)() * limit >> 64; }

  // Half of the draws fall in the first quarter, and a tenth in the first hundredth.
  uint64_t skewed(uint64_t limit) {
    double uniform = ((*this)() >> 11) * 0x1p-53;
    return uniform * uniform * limit;
  }

  template <class List>
  const auto& pick(const List& list) {
    return list[skewed(std::size(list))];
  }
};

inline void append_number(std::string& out, uint64_t number) {
  char digits[20];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
}

inline void append_hex(std::string& out, uint64_t number, int digits) {
  while (digits--) out += "0123456789abcdef"[number >> 4 * digits & 15];
}

inline void append_csv_cell(std::string& out, Bytes cell) {
  bool quoted = cell.find_first_of(",\"") != Bytes::npos;
  if (quoted) out += '"';
  for (char byte : cell) {
    if (byte == '"') out += '"';
    out += byte;
  }
  if (quoted) out += '"';
}

enum class Values { Events, EventRows, EventColumns, Blobs, Images, Short };

class Records {
 public:
  static constexpr Bytes EVENT_HEADER = "user,ts,event,path,status,ms,ip,agent,trace,query\n";

  Records(Values values, uint64_t seed, uint64_t keys) : values_(values), seed_(mix(seed + 1)), keys_(keys) {
    static constexpr Bytes ONSETS[] = {"s", "t",  "r", "c", "m",  "p",  "l", "d",  "b",  "n", "f",  "h",
                                       "g", "st", "v", "w", "pr", "ch", "k", "tr", "sh", "j", "qu", "z"};
    static constexpr Bytes RIMES[] = {"e",  "a",  "i",  "o",  "er",  "an",  "in", "u", "es",  "on",
                                      "al", "or", "it", "ea", "ing", "ent", "ou", "y", "ack", "um"};
    Random random{seed_};
    for (auto& word : words_)
      for (int syllables = 1 + random.below(3); syllables--;) {
        word += random.pick(ONSETS);
        word += random.pick(RIMES);
      }
  }

  bool are_blobs() const { return values_ == Values::Blobs || values_ == Values::Images; }

  // Which key a record has. Either way, a key's values are spread over all the inputs.
  uint64_t key_number(uint64_t record) const {
    bool is_event = !are_blobs() && values_ != Values::Short;
    return is_event ? Random{mix(~seed_ + record)}.skewed(keys_) : record % keys_;
  }

  std::string key(uint64_t number) const {
    std::string key = "u-";
    // Each step is a bijection on 48 bits.
    uint64_t id = (number + seed_) * 0x5851f42d4c95 & 0xffffffffffff;
    append_hex(key, (id ^ id >> 24) * 0x2545f4914f6d, 12);
    return key;
  }

  void append_value(std::string& out, uint64_t record) const {
    Random random{mix(seed_ + record)};
    if (values_ == Values::Blobs) return append_noise(out, 20'000 + random.below(20'001), random);
    if (values_ == Values::Images) return append_noise(out, 10'000, random);
    if (values_ == Values::Short) return append_short(out, random);
    append_event(out, random, record);
  }

 private:
  static void append_noise(std::string& out, size_t size, Random& random) {
    size_t start = out.size(), end = start + size;
    out.resize(end + 8);
    for (char* at = &out[start]; at < &out[end]; at += 8) {
      uint64_t word = random();
      std::memcpy(at, &word, 8);
    }
    out.resize(end);
  }

  // 25 bytes that say where something is: a shard, an offset and a checksum.
  void append_short(std::string& out, Random random) const {
    out += "part-";
    append_number(out, 100 + random.skewed(900));
    out += ':';
    append_number(out, 10'000'000 + random.below(90'000'000));
    out += ':';
    append_hex(out, random(), 7);
  }

  // About 200 bytes of a web service's log. The key is not the JSON object's first field.
  void append_event(std::string& out, Random random, uint64_t record) const {
    static constexpr Bytes KINDS[] = {"view",     "click", "scroll", "search",
                                      "cart.add", "login", "pay",    "error"};
    static constexpr int STATUSES[] = {200, 200, 200, 200, 200, 304, 302, 404, 403, 500};
    static constexpr Bytes AGENTS[] = {"Chrome/", "Safari/", "Firefox/", "okhttp/", "Edge/", "curl/"};
    static constexpr Bytes NAMES[] = {"user", "ts", "event", "path",  "status",
                                      "ms",   "ip", "agent", "trace", "query"};
    enum { USER, TS, EVENT, PATH, STATUS, MS, IP, AGENT, TRACE, QUERY };
    thread_local std::array<std::string, std::size(NAMES)> fields;
    for (auto& field : fields) field.clear();

    uint64_t user = key_number(record);
    Random habits{mix(seed_ ^ user)};
    fields[USER] = key(user);
    append_number(fields[TS], 1'767'225'600'000 + record * 17 + random.below(2000));
    fields[EVENT] = random.pick(KINDS);
    for (int depth = 1 + random.below(3), choices = 30; depth--; choices *= 12)
      (fields[PATH] += '/') += words_[random.skewed(choices)];
    append_number(fields[STATUS], random.pick(STATUSES));
    append_number(fields[MS], 2 + random.skewed(1500));
    for (int octet = 0; octet < 4; octet++)
      append_number(fields[IP] += octet ? "." : "", 1 + habits.below(223));
    append_number(fields[AGENT] = habits.pick(AGENTS), 140 - habits.skewed(30));
    append_hex(fields[TRACE], random(), 12);
    for (int count = random.skewed(10); count--;) {
      fields[QUERY] += random.pick(words_);
      if (count) fields[QUERY] += random.below(8) ? " " : ", ";
    }

    if (values_ == Values::EventColumns) {
      for (int field = USER; field <= QUERY; field++) append_csv_cell(out += field ? "," : "", fields[field]);
      return;
    }
    for (int field : {TS, EVENT, USER, PATH, STATUS, MS, IP, AGENT, TRACE, QUERY}) {
      if (fields[field].empty() && values_ == Values::Events) continue;
      Bytes quote = field == TS || field == STATUS || field == MS ? "" : "\"";
      out.append(field == TS ? "{\"" : ",\"").append(NAMES[field]).append("\":");
      out.append(quote).append(fields[field]).append(quote);
    }
    out += '}';
  }

  Values values_;
  uint64_t seed_, keys_;
  std::array<std::string, 8000> words_;
};
