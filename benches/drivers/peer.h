// What the peers' drivers share. Each is called as
//
//   DRIVER load text|blobs FOLDER THREADS < key TAB value lines    prints how many it stored
//   DRIVER get  text|blobs FOLDER THREADS < keys                   prints what `blobpack get` would
//
// In place of blobs there may be images: blobs with one value to a key. get-cold is get, with the
// settings that suit a few keys and files that are not in the page cache.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "base64.h"

struct Job {
  bool cold, blobs, images;
  std::string folder;
  size_t threads;

  std::string file() const { return folder + "/data"; }
};

// Each driver defines these two.
uint64_t load(const Job& job);
void get(const Job& job);

template <class Take>
void for_each_line(Take take) {
  constexpr size_t ROOM = 1 << 20;
  fcntl(STDIN_FILENO, F_SETPIPE_SZ, ROOM);
  std::string buffer(ROOM, '\0');
  size_t held = 0;
  while (ssize_t got = read(STDIN_FILENO, &buffer[held], ROOM - held)) {
    require(got > 0, "read stdin");
    Bytes rest(buffer.data(), held + got);
    for (size_t end; (end = rest.find('\n')) != Bytes::npos; rest.remove_prefix(end + 1))
      take(rest.substr(0, end));
    std::memmove(buffer.data(), rest.data(), held = rest.size());
  }
  if (held) fail("a line is too long, or has no end");
}

// Returns how many there were.
template <class Take>
uint64_t for_each_record(const Job& job, Take take) {
  uint64_t count = 0;
  std::string decoded;
  for_each_line([&](Bytes line) {
    size_t tab = line.find('\t');
    Bytes value = line.substr(tab + 1);
    take(line.substr(0, tab), job.blobs ? decode_base64(value, decoded) : value);
    count++;
  });
  return count;
}

// An ordered store keeps a key's values as KEY TAB NUMBER, so that they lie together and in order.
inline Bytes numbered_key(Bytes key, uint32_t number, std::string& room) {
  append_be32(room.assign(key) += '\t', number);
  return room;
}

inline bool belongs_to(Bytes numbered, Bytes key) {
  return numbered.size() == key.size() + 5 && numbered.starts_with(key);
}

// Answers the keys on stdin, in order, on all threads. Each thread calls `make_lookup` for its own
// `lookup(key, emit)`. Values are copied out, or a mapped store could write them to /dev/null unread.
template <class MakeLookup>
void answer_keys(const Job& job, MakeLookup make_lookup) {
  std::vector<std::string> keys;
  for_each_line([&](Bytes key) { keys.emplace_back(key); });
  const size_t batch = job.blobs ? 1 : job.cold ? (keys.size() + job.threads - 1) / job.threads : 512;
  std::atomic<uint32_t> claimed = 0, written = 0;
  in_parallel(job.threads, [&](size_t) {
    auto lookup = make_lookup();
    std::string out;
    auto emit = [&](Bytes value) {
      out += value;
      if (!job.blobs) out += '\n';
    };
    for (size_t turn; (turn = claimed++) * batch < keys.size(); out.clear()) {
      for (size_t nth = turn * batch; nth < std::min(keys.size(), (turn + 1) * batch); nth++)
        lookup(keys[nth], emit);
      while (written != turn) std::this_thread::yield();
      require(std::fwrite(out.data(), 1, out.size(), stdout) == out.size(), "write stdout");
      written++;
    }
  });
}

// Keeps the disk at work during a load, so that little is left for the final sync.
class WriteBack {
 public:
  explicit WriteBack(int file) : file_(file) {}

  bool due_after(size_t bytes) { return (waiting_ += bytes) >= 8 << 20; }

  void start() {
    sync_file_range(file_, 0, 0, SYNC_FILE_RANGE_WRITE);
    waiting_ = 0;
  }

 private:
  int file_;
  size_t waiting_ = 0;
};

inline void sync_path(const std::filesystem::path& path) {
  int file = open(path.c_str(), O_RDONLY);
  require(file >= 0 && fsync(file) == 0 && close(file) == 0, "sync " + path.string());
}

int main(int argc, char** argv) {
  if (argc != 5) fail("usage: load|get|get-cold text|blobs|images FOLDER THREADS");
  Bytes action = argv[1], kind = argv[2];
  Job job{action == "get-cold", kind != "text", kind == "images", argv[3], std::stoul(argv[4])};
  if (action != "load") {
    get(job);
  } else {
    std::filesystem::create_directories(job.folder);
    std::println("{}", load(job));
    for (auto& file : std::filesystem::directory_iterator(job.folder)) sync_path(file);
    sync_path(job.folder);
  }
  // Tearing down maps and caches in good order would only cost the peer time.
  require(std::fflush(stdout) == 0, "write stdout");
  std::_Exit(0);
}
