// What all the benchmark's native programs need.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <print>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

using Bytes = std::string_view;

[[noreturn]] inline void fail(const std::string& why) {
  std::println(stderr, "{}: {}", program_invocation_short_name, why);
  std::_Exit(2);
}

// For calls that set errno.
inline void require(bool ok, Bytes action) {
  if (!ok) fail("cannot " + std::string(action) + ": " + std::strerror(errno));
}

inline void append_be32(std::string& out, uint32_t number) {
  for (int shift = 24; shift >= 0; shift -= 8) out += char(number >> shift);
}

// Runs work(0) to work(threads - 1) side by side.
template <class Work>
void in_parallel(size_t threads, Work work) {
  std::vector<std::jthread> running;
  for (size_t thread = 0; thread < threads; thread++) running.emplace_back(work, thread);
}
