// Preloaded, it takes the place of an MPI that cannot start.
//
// FAKE_MPI_START   how MPI_Init_thread ends: "crash", "hang", or by exiting as Open MPI does, after it has
//                  printed the environment that it found

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" int MPI_Init_thread(int* /*argc*/, char*** /*argv*/, int /*required*/, int* /*provided*/) {
  const char* setting = std::getenv("FAKE_MPI_START");
  const std::string ending = setting != nullptr ? setting : "";
  if (ending == "crash") raise(SIGKILL);
  if (ending == "hang") sleep(600);
  for (char** variable = environ; *variable != nullptr; ++variable) std::printf("%s%c", *variable, '\0');
  std::fflush(stdout);
  _exit(1);
}
