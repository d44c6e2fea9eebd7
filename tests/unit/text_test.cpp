#include "datastage/sys/text.hpp"

#include <doctest/doctest.h>

#include "datastage/sys/host_lines.hpp"

using namespace datastage;

TEST_CASE("sizes read as people type them") {
  for (const char* text : {"8388608", "8M", "8m", "8MB", "8MiB", "8 mib", " 8M\r", "8192k", "8388608B"}) {
    CAPTURE(text);
    CHECK(parse_size(text) == 8_MiB);
  }
  CHECK(parse_size("1.5G") == 1536_MiB);
  for (const char* text : {"", "M", "-1", "8X", "8MM", "1,5G", "1.2.3", "8iB", "99999999P", "nan"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_size(text).has_value());
  }
}

TEST_CASE("escaping keeps text and defuses everything else") {
  CHECK(escaped("plain näme 数据") == "plain näme 数据");
  CHECK(escaped("a\\b\nc\td") == R"(a\\b\nc\td)");
  CHECK(escaped("\x1b[31m\xff\xc2\x9b\x7f") == R"(\x1b[31m\xff\xc2\x9b\x7f)");
  CHECK(escaped("cut\xe6\x95") == R"(cut\xe6\x95)");
}

TEST_CASE("hosts are grouped as Slurm groups them") {
  CHECK(format_hosts({"n1"}) == "n1");
  CHECK(format_hosts({"n10", "n9", "n8", "n1", "n1"}) == "n[1,8-10]");
  CHECK(format_hosts({"gpu02", "login", "gpu01", "gpu07", "gpu"}) == "gpu,gpu[01-02,07],login");
}

TEST_CASE("each kind of message is shown once, and beyond a limit only its hosts are") {
  HostLines lines{2, "more on "};
  for (const char* host : {"n2", "n0", "n2", "n1"}) lines.add("full", host, std::string{host} + " is full");
  lines.add("slow", "n3", "n3 is slow");
  lines.add("gone", "n4", "n4 is gone");
  lines.add("odd", "n5", "n5 is odd");
  CHECK(lines.text() == "n2 is full\n  likewise on n[0-1]\nn3 is slow\nmore on n[4-5]\n");
}
