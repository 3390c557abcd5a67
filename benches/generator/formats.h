// Records as the bytes of an input file.
#pragma once

#include <libdeflate.h>

#include <functional>
#include <map>

#include "records.h"

class Compressor {
 public:
  explicit Compressor(int level) : state_(libdeflate_alloc_compressor(level)) {}
  ~Compressor() { libdeflate_free_compressor(state_); }

  // The result lasts until the next call.
  Bytes gzip(Bytes raw) { return run(libdeflate_gzip_compress, raw); }
  Bytes zlib(Bytes raw) { return run(libdeflate_zlib_compress, raw); }

 private:
  Bytes run(decltype(libdeflate_gzip_compress) compress, Bytes raw) {
    room_.resize(std::max(room_.size(), libdeflate_gzip_compress_bound(state_, raw.size())));
    return {room_.data(), compress(state_, raw.data(), raw.size(), room_.data(), room_.size())};
  }

  libdeflate_compressor* state_;
  std::string room_;
};

inline void append_base64(std::string& out, Bytes bytes) {
  static constexpr char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  size_t start = out.size();
  out.resize(start + (bytes.size() + 2) / 3 * 4);
  char* to = &out[start];
  for (size_t at = 0; at < bytes.size(); at += 3) {
    auto byte = [&](size_t nth) { return at + nth < bytes.size() ? uint32_t(uint8_t(bytes[at + nth])) : 0; };
    uint32_t group = byte(0) << 16 | byte(1) << 8 | byte(2);
    for (int shift = 18; shift >= 0; shift -= 6) *to++ = DIGITS[group >> shift & 63];
  }
  for (size_t have = bytes.size(); have % 3; have++) *--to = '=';
}

inline void append_tar_member(std::string& out, const std::string& name, Bytes content) {
  char header[512] = {};
  name.copy(header, 100);
  std::strcpy(header + 100, "0000644");                                // mode
  for (int field : {108, 116, 136}) std::strcpy(header + field, "0");  // owner, group and time
  std::snprintf(header + 124, 12, "%011o", unsigned(content.size()));
  std::strcpy(header + 148, "        0");  // a blank checksum, and the type of a plain file
  std::strcpy(header + 257, "ustar");
  std::strcpy(header + 263, "00");
  unsigned checksum = 0;
  for (uint8_t byte : header) checksum += byte;
  std::snprintf(header + 148, 7, "%06o", checksum & 0777777);
  out.append(header, sizeof header).append(content).append(-content.size() % 512, '\0');
}

// Hadoop's Text, for strings under 128 bytes.
inline std::string hadoop_text(Bytes text) { return char(text.size()) + std::string(text); }

inline constexpr Bytes SEQUENCE_SYNC = "\x8d\x1f\x42\xa7\x03\xee\x59\xb0\x6c\x91\xd4\x2b\x77\xc8\x15\xfa";

// Text keys and BytesWritable values, each value compressed with zlib: Hadoop's default compression.
inline std::string sequence_header() {
  std::string header = "SEQ\6" + hadoop_text("org.apache.hadoop.io.Text") +
                       hadoop_text("org.apache.hadoop.io.BytesWritable") + '\1' + '\0' +
                       hadoop_text("org.apache.hadoop.io.compress.DefaultCodec");
  append_be32(header, 0);
  return header.append(SEQUENCE_SYNC);
}

inline void append_sequence_record(std::string& out, Bytes key, Bytes value) {
  constexpr size_t SYNC_INTERVAL = 100 * 1024;
  thread_local Compressor compressor(6);
  std::string writable;
  append_be32(writable, value.size());
  Bytes packed = compressor.zlib(writable.append(value));
  size_t start = out.size();
  append_be32(out, 1 + key.size() + packed.size());
  append_be32(out, 1 + key.size());
  out.append(hadoop_text(key)).append(packed);
  if (start / SYNC_INTERVAL != out.size() / SYNC_INTERVAL) out.append(4, '\xff').append(SEQUENCE_SYNC);
}

struct Format {
  std::string extension, header, trailer;
  std::function<void(std::string& out, const std::string& key, Bytes value)> append;
};

inline const Format& format_named(const std::string& name) {
  using Out = std::string&;
  using Key = const std::string&;
  static const std::string TAR_END(1024, '\0');
  static const auto line = [](Out out, Key, Bytes value) { out.append(value) += '\n'; };
  static const std::map<std::string, Format> FORMATS = {
      {"tsv",
       {".tsv", "", "",
        [](Out out, Key key, Bytes value) { out.append(key).append("\t").append(value) += '\n'; }}},
      {"tsv-base64",
       {".tsv", "", "",
        [](Out out, Key key, Bytes value) {
          append_base64(out.append(key) += '\t', value);
          out += '\n';
        }}},
      {"jsonl", {".jsonl", "", "", line}},
      {"csv", {".csv", std::string(Records::EVENT_HEADER), "", line}},
      {"csv-quoted",
       {".csv", "user,json\n", "",
        [](Out out, Key key, Bytes value) {
          append_csv_cell(out.append(key) += ',', value);
          out += '\n';
        }}},
      {"cdb",
       {".txt", "", "\n",
        [](Out out, Key key, Bytes value) {
          out += '+' + std::to_string(key.size()) + ',' + std::to_string(value.size()) + ':' + key + "->";
          out.append(value) += '\n';
        }}},
      {"warc",
       {".warc", "", "",
        [](Out out, Key key, Bytes value) {
          out +=
              "WARC/1.1\r\nWARC-Type: resource\r\nWARC-Date: 2026-01-01T00:00:00Z\r\nWARC-Record-ID: <urn:" +
              key + ':' + std::to_string(out.size()) + ">\r\nWARC-Target-URI: https://example.org/" + key +
              "\r\nContent-Length: " + std::to_string(value.size()) + "\r\n\r\n";
          out.append(value) += "\r\n\r\n";
        }}},
      {"tar", {".tar", "", TAR_END, append_tar_member}},
      {"webdataset",
       {".tar", "", TAR_END,
        [](Out out, Key key, Bytes value) { append_tar_member(out, key + ".jpg", value); }}},
      {"seq", {".seq", sequence_header(), "", append_sequence_record}},
  };
  auto found = FORMATS.find(name);
  if (found == FORMATS.end()) fail("no format is named " + name);
  return found->second;
}
