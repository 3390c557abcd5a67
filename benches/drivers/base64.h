// Base64 decoding for the peers, with AVX2 where the machine has it (Muła and Lemire's method).
#pragma once

#include <array>

#include "common.h"

#ifdef __AVX2__
#include <immintrin.h>

// Turns 32 digits into 24 bytes, and writes 32. It trusts the digits, which only helps the peers.
inline void decode_32_digits(const char* from, char* to) {
  auto twice = [](__m128i half) { return _mm256_broadcastsi128_si256(half); };
  __m256i digits = _mm256_loadu_si256((const __m256i*)from);
  __m256i range = _mm256_and_si256(_mm256_srli_epi32(digits, 4), _mm256_set1_epi8(15));
  range = _mm256_add_epi8(range, _mm256_cmpeq_epi8(digits, _mm256_set1_epi8('/')));
  __m256i shifts = twice(_mm_setr_epi8(0, 16, 19, 4, -65, -65, -71, -71, 0, 0, 0, 0, 0, 0, 0, 0));
  __m256i bits = _mm256_add_epi8(digits, _mm256_shuffle_epi8(shifts, range));
  bits = _mm256_maddubs_epi16(bits, _mm256_set1_epi32(0x01400140));
  bits = _mm256_madd_epi16(bits, _mm256_set1_epi32(0x00011000));
  bits =
      _mm256_shuffle_epi8(bits, twice(_mm_setr_epi8(2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, -1, -1, -1, -1)));
  _mm256_storeu_si256((__m256i*)to,
                      _mm256_permutevar8x32_epi32(bits, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7)));
}
#endif

// The result lies in `room`.
inline Bytes decode_base64(Bytes text, std::string& room) {
  static constexpr auto BITS = [] {
    std::array<uint8_t, 256> bits{};
    for (int digit = 0; digit < 64; digit++)
      bits[uint8_t("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[digit])] = digit;
    return bits;
  }();
  if (room.size() < text.size()) room.resize(text.size());
  char* to = room.data();
  size_t at = 0;
#ifdef __AVX2__
  for (; at + 32 < text.size(); at += 32, to += 24) decode_32_digits(&text[at], to);
#endif
  for (; at + 4 <= text.size(); at += 4) {
    uint32_t group = 0;
    for (uint8_t digit : text.substr(at, 4)) group = group << 6 | BITS[digit];
    for (int shift = 16; shift >= 0; shift -= 8) *to++ = group >> shift;
  }
  return {room.data(), size_t(to - room.data()) - text.ends_with("=") - text.ends_with("==")};
}
