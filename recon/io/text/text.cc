#include "recon/io/text/text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string_view>

namespace {

constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kMinusSign = "\xE2\x88\x92";
constexpr int kLongestNumber = 64;

std::string_view View(cone_io_span span) {
  return {span.start, static_cast<size_t>(span.length)};
}

bool Consume(std::string_view &text, std::string_view start) {
  const bool found = text.substr(0, start.size()) == start;
  text.remove_prefix(found ? start.size() : 0);
  return found;
}

bool IsAscii(char byte) {
  return static_cast<unsigned char>(byte) < 0x80;
}

// The next character that counts in a name, or 0 at its end.
char NextInName(std::string_view &name) {
  name.remove_prefix(std::min(name.find_first_not_of(" /"), name.size()));
  if (name.empty()) {
    return '\0';
  }
  const size_t other_bytes = std::find_if(name.begin(), name.end(), IsAscii) - name.begin();
  const char next = other_bytes ? 'u' : cone_io_lower(name.front());
  name.remove_prefix(std::max<size_t>(other_bytes, 1));
  return next;
}

bool SameLetter(char left, char right) {
  return cone_io_lower(left) == cone_io_lower(right);
}

bool IsLower(char c) {
  return c >= 'a' && c <= 'z';
}

bool IsLetter(char c) {
  return IsLower(cone_io_lower(c));
}

} // namespace

cone_io_span cone_io_span_of(const char *text) {
  return {text, static_cast<int>(std::strlen(text))};
}

cone_io_span cone_io_trimmed(cone_io_span span) {
  const size_t first = View(span).find_first_not_of(kBlanks);
  if (first == std::string_view::npos) {
    return {span.start, 0};
  }
  return {span.start + first, static_cast<int>(View(span).find_last_not_of(kBlanks) - first + 1)};
}

int cone_io_span_number(cone_io_span span, double *value) {
  std::string_view text = View(cone_io_trimmed(span));
  const double sign = Consume(text, kMinusSign) ? -1 : 1;
  Consume(text, "+");
  if (text.size() > kLongestNumber) {
    return 0;
  }
  char digits[kLongestNumber];
  char *end = std::replace_copy(text.begin(), text.end(), digits, ',', '.');
  double number = 0;
  const std::from_chars_result result = std::from_chars(digits, end, number);
  if (result.ec != std::errc() || result.ptr != end || !std::isfinite(number)) {
    return 0;
  }
  *value = sign * number;
  return 1;
}

int cone_io_same_name(const char *left, const char *right) {
  std::string_view one = left;
  std::string_view other = right;
  for (;;) {
    const char next = NextInName(one);
    if (next != NextInName(other)) {
      return 0;
    }
    if (!next) {
      return 1;
    }
  }
}

int cone_io_starts_with(const char *text, const char *start) {
  const size_t length = std::strlen(start);
  return std::strlen(text) >= length && std::equal(start, start + length, text, SameLetter);
}

int cone_io_same_but_for_case(const char *left, const char *right) {
  return std::strlen(left) == std::strlen(right) && cone_io_starts_with(left, right);
}

int cone_io_span_contains(cone_io_span span, const char *part) {
  const char *end = span.start + span.length;
  return std::search(span.start, end, part, part + std::strlen(part), SameLetter) != end;
}

int cone_io_next_word(cone_io_span text, cone_io_span *word) {
  const char *end = text.start + text.length;
  const char *first =
      std::find_if(word->start ? word->start + word->length : text.start, end, IsLetter);
  const char *last = first == end ? end : first + 1;
  while (last < end && IsLetter(*last) && (IsLower(*last) || !IsLower(last[-1]))) {
    ++last;
  }
  *word = {first, static_cast<int>(last - first)};
  return word->length > 0;
}

int cone_io_is_listed(cone_io_span word, const char *words) {
  for (const char *space = words; (space = std::strchr(space, ' ')); ++space) {
    if (word.length > 0 && std::strcspn(space + 1, " ") == static_cast<size_t>(word.length) &&
        std::equal(word.start, word.start + word.length, space + 1, SameLetter)) {
      return 1;
    }
  }
  return 0;
}

int cone_io_has_word(cone_io_span text, const char *words) {
  for (cone_io_span word = {}; cone_io_next_word(text, &word);) {
    if (cone_io_is_listed(word, words)) {
      return 1;
    }
  }
  return 0;
}

cone_status cone_io_check_text(cone_io_span *text, cone_error *error) {
  std::string_view rest = View(*text);
  if (Consume(rest, kByteOrderMark)) {
    *text = {text->start + kByteOrderMark.size(), static_cast<int>(rest.size())};
  }
  if (rest.find('\0') != std::string_view::npos) {
    return cone_error_set(
        error, CONE_INVALID_ARGUMENT,
        "this is not plain text; if it is UTF-16 or a workbook, save it as UTF-8");
  }
  return CONE_OK;
}
