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

/// Moves the quoted text that `text` starts with into `word`. False if the quote is not closed.
bool take_quoted(std::string_view& text, std::string& word) {
  const char quote_mark = text.front();
  text.remove_prefix(1);
  while (!text.empty() && text.front() != quote_mark) {
    const bool is_escape = quote_mark == '"' && (text.starts_with("\\\"") || text.starts_with("\\\\"));
    if (is_escape) text.remove_prefix(1);
    word += text.front();
    text.remove_prefix(1);
  }
  if (text.empty()) return false;
  text.remove_prefix(1);
  return true;
}

/// White space, or the backslash that continues a line.
bool starts_with_separator(std::string_view text) {
  if (text.starts_with("\\\n") || text.starts_with("\\\r")) return true;
  return std::isspace(static_cast<unsigned char>(text.front())) != 0;
}

/// Removes the word that `text` starts with, and returns it without its quoting. Empty if a quote is left
/// open.
std::optional<std::string> take_shell_word(std::string_view& text) {
  std::string word;
  while (!text.empty() && !starts_with_separator(text)) {
    if (text.front() == '"' || text.front() == '\'') {
      if (!take_quoted(text, word)) return std::nullopt;
      continue;
    }
    if (text.front() == '\\' && text.size() > 1) text.remove_prefix(1);
    word += text.front();
    text.remove_prefix(1);
  }
  return word;
}

}  // namespace

Command operator+(Command front, const Command& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

std::optional<Command> shell_words(std::string_view text) {
  Command words;
  while (!text.empty()) {
    if (starts_with_separator(text)) {
      text.remove_prefix(1);
      continue;
    }
    const auto word = take_shell_word(text);
    if (!word) return std::nullopt;
    words.push_back(*word);
  }
  return words;
}

CommandResult run_command(const Command& command, Capture capture) {
  // A file, not a pipe: a daemon that the launcher leaves behind would hold a pipe open.
  const int memory = memfd_create("output", MFD_CLOEXEC);
  const File read{"/proc/self/fd/" + std::to_string(memory), O_RDONLY, Exit::usage};
  const File written{read.path(), O_WRONLY | O_APPEND, Exit::usage};
  close(memory);

  written.call("run", {}, [&](int output) {
    running_child = spawn_command(command, output, capture);
    return 0;
  });
  int status = 0;
  if (waitpid(running_child, &status, 0) < 0) throw io_error(Exit::usage, "wait for", command.front());
  running_child = 0;
  const int shell_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return {shell_status, read.read_all()};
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
    // A signal that is ignored, as under nohup, stays ignored.
    if (inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

int interruption() { return interrupting_signal; }

}  // namespace datastage
