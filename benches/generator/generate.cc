// Writes a workload: FOLDER/inputs/, FOLDER/wanted.txt, and on stdout the right answers as JSON.
// `workloads.py` explains the arguments.

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <utility>

#include "formats.h"

namespace fs = std::filesystem;

constexpr uint64_t FILES_IN_A_FOLDER = 1000;

struct Plan {
  fs::path folder;
  uint64_t seed, records, keys, files, wanted, threads;
  int gzip_level;
  Values values;
  const Format& format;
};

uint32_t crc32(Bytes bytes, uint32_t so_far = 0) {
  return libdeflate_crc32(so_far, bytes.data(), bytes.size());
}

void print_fact(Bytes name, uint64_t number) {
  static Bytes separator = "{";
  std::cout << separator << '"' << name << "\": " << number;
  separator = ", ";
}

void write_file(const fs::path& path, Bytes content) {
  std::ofstream file(path, std::ios::binary);
  file.write(content.data(), content.size()).flush();
  require(file.good(), "write " + path.string());
}

fs::path input_path(const Plan& plan, uint64_t file) {
  auto padded = [](uint64_t number) { return std::to_string(1'000'000 + number).substr(1); };
  fs::path folder = plan.folder / "inputs";
  if (plan.files > FILES_IN_A_FOLDER) folder /= padded(file / FILES_IN_A_FOLDER);
  std::error_code seen_when_writing;
  fs::create_directories(folder, seen_when_writing);
  return folder / ("part-" + padded(file) + plan.format.extension + (plan.gzip_level ? ".gz" : ""));
}

void write_inputs(const Plan& plan, const Records& records) {
  std::atomic<uint64_t> next_file = 0, raw_bytes = 0, dump_sum = 0;
  in_parallel(plan.threads, [&](size_t) {
    Compressor compressor(plan.gzip_level);
    std::string content, value;
    uint64_t own_dump_sum = 0;
    for (uint64_t file; (file = next_file++) < plan.files;) {
      content = plan.format.header;
      uint64_t end = plan.records * (file + 1) / plan.files;
      for (uint64_t record = plan.records * file / plan.files; record < end; record++) {
        std::string key = records.key(records.key_number(record));
        value.clear();
        records.append_value(value, record);
        plan.format.append(content, key, value);
        own_dump_sum += crc32("\n", crc32(value, crc32(key += '\t')));
      }
      content += plan.format.trailer;
      raw_bytes += content.size();
      write_file(input_path(plan, file), plan.gzip_level ? compressor.gzip(content) : content);
    }
    dump_sum += own_dump_sum;
  });
  print_fact("records", plan.records);
  print_fact("raw_bytes", raw_bytes);
  print_fact("dump_sum", dump_sum);
}

// Picks the keys to ask for, evenly from those present, and works out what their values come to.
void write_questions(const Plan& plan, const Records& records) {
  constexpr uint32_t NONE = -1;
  std::vector<uint32_t> first(plan.keys, NONE), next(plan.records), present;
  for (uint32_t record = plan.records; record--;)
    next[record] = std::exchange(first[records.key_number(record)], record);

  uint64_t ls_sum = 0;
  for (uint32_t key = 0; key < plan.keys; key++) {
    if (first[key] == NONE) continue;
    present.push_back(key);
    ls_sum += crc32(records.key(key) + '\n');
  }
  print_fact("keys", present.size());
  print_fact("ls_sum", ls_sum);

  Random random{plan.seed};
  std::string wanted, answer;
  uint32_t get_crc = 0;
  for (size_t nth = 0; nth < std::min(plan.wanted, present.size()); nth++) {
    std::swap(present[nth], present[nth + random.below(present.size() - nth)]);
    wanted += records.key(present[nth]) + '\n';
    answer.clear();
    for (uint32_t record = first[present[nth]]; record != NONE; record = next[record]) {
      records.append_value(answer, record);
      if (!records.are_blobs()) answer += '\n';
    }
    get_crc = crc32(answer, get_crc);
    if (nth == 0) print_fact("first_key_crc", get_crc);
  }
  print_fact("get_crc", get_crc);
  write_file(plan.folder / "wanted.txt", wanted);
}

int main(int argc, char** argv) {
  if (argc != 11)
    fail("usage: generate FOLDER SEED RECORDS KEYS FILES WANTED THREADS GZIP_LEVEL VALUES FORMAT");
  const std::map<Bytes, Values> values = {{"events", Values::Events},
                                          {"event-rows", Values::EventRows},
                                          {"event-columns", Values::EventColumns},
                                          {"blobs", Values::Blobs},
                                          {"images", Values::Images},
                                          {"short", Values::Short}};
  auto number = [&](int nth) -> uint64_t { return std::stoull(argv[nth]); };
  Plan plan{argv[1],   number(2), number(3),      number(4),          number(5),
            number(6), number(7), int(number(8)), values.at(argv[9]), format_named(argv[10])};
  if (plan.records >= UINT32_MAX) fail("too many records; choose a smaller scale");

  Records records(plan.values, plan.seed, plan.keys);
  write_inputs(plan, records);
  write_questions(plan, records);
  std::cout << "}\n";
}
