#include "datastage/sys/process.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "datastage/sys/file.hpp"
#include "datastage/sys/handle.hpp"

namespace datastage {
namespace {

std::atomic<pid_t> running_child = 0;
std::atomic<int> interrupting_signal = 0;

void pass_signal_on(int signal, siginfo_t* info, void* /*context*/) {
  interrupting_signal = signal;
  // A terminal signals the child as well, and at a second signal mpirun leaves its ranks behind.
  const pid_t child = running_child;
  if (child != 0 && info->si_code != SI_KERNEL) kill(child, SIGTERM);
}

std::vector<char*> argv_of(const Command& command) {
  std::vector<char*> argv;
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  return argv;
}

pid_t spawn_command(const Command& command, int output, Capture capture) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Handle<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> owner{&actions};
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (capture == Capture::both_streams) {
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  }
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

  const std::vector<char*> argv = argv_of(command);
  pid_t child = 0;
  if (const int code = posix_spawnp(&child, argv.front(), &actions, nullptr, argv.data(), environ)) {
    throw io_error(Exit::usage, "run", command.front(), code);
  }
  return child;
}

}  // namespace

Command operator+(Command front, const Command& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::optional<Command> shell_words(std::string_view text) {
  Command words;
  std::optional<std::string> word;
  char open_quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (open_quote == 0 && letter == '\\' && (next == '\n' || next == '\r')) continue;
    if (open_quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      if (word) words.push_back(*word);
      word.reset();
      continue;
    }
    if (!word) word.emplace();
    const bool escapes = open_quote == 0 ? next != 0 : open_quote == '"' && (next == '"' || next == '\\');
    if (letter == '\\' && escapes) {
      *word += text[++at];
    } else if (open_quote == 0 ? letter == '"' || letter == '\'' : letter == open_quote) {
      open_quote = open_quote == 0 ? letter : '\0';
    } else {
      *word += letter;
    }
  }
  if (word) words.push_back(*word);
  return open_quote == 0 ? std::optional{words} : std::nullopt;
}

CommandResult run_command(const Command& command, Capture capture) {
  // A file, not a pipe: a daemon that the launcher leaves behind would hold a pipe open.
  const int memory = memfd_create("output", MFD_CLOEXEC);
  const File read{"/proc/self/fd/" + std::to_string(memory), O_RDONLY, Exit::usage};
  const File written{read.path(), O_WRONLY | O_APPEND, Exit::usage};
  close(memory);

  written.call("run", {},
               [&](int output) { return running_child = spawn_command(command, output, capture); });
  int status = 0;
  if (waitpid(running_child, &status, 0) < 0) throw io_error(Exit::usage, "wait for", command.front());
  running_child = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read.read_all()};
}

Error exec_command(const Command& command) {
  const std::vector<char*> argv = argv_of(command);
  execvp(argv.front(), argv.data());
  return io_error(Exit::usage, "run", command.front());
}

void catch_interruptions() {
  struct sigaction action {};
  action.sa_sigaction = pass_signal_on;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // As under nohup.
  }
}

int interruption() { return interrupting_signal; }

}  // namespace datastage
