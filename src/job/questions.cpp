#include "datastage/job/questions.hpp"

#include <algorithm>

#include "datastage/sys/bits.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// What all ranks of a group ask at a time.
constexpr std::size_t bytes_per_turn = 2_MiB;
/// Questions are kept in pages of about this size, and a turn takes whole pages.
constexpr std::size_t question_page_bytes = 1_KiB;

}  // namespace

void Questions::add(std::string_view question) {
  const std::lock_guard lock{mutex_};
  if (pages_.empty() || pages_.back().size() > question_page_bytes) pages_.emplace_back();
  pack(pages_.back(), question);
  digest_ += digest_of(question);
}

std::string Questions::take_turn() {
  const std::uint64_t askers = group_.reduced(pages_.empty() ? 0 : 1, Reduce::sum);
  std::string questions;
  while (!pages_.empty() && questions.size() * askers < bytes_per_turn) {
    questions += pages_.front();
    pages_.pop_front();
  }
  return questions;
}

void Questions::ask(Job& job, const Answer& answer, const Hear& hear) {
  std::uint64_t asked_before = 0;
  while (job.cluster().world.any(!pages_.empty())) {
    const std::vector<std::string> by_rank = group_.all_gather(take_turn());
    const std::vector<std::string_view> questions = unpack_texts(by_rank);
    std::vector<std::uint8_t> own_answers(questions.size());
    const auto answer_some = [&](std::size_t begin, std::size_t end) {
      for (auto at = begin; at < end; ++at)
        own_answers[at] = answer(asked_before + at, questions[at]) ? 1 : 0;
    };
    const std::size_t per_task = std::clamp<std::size_t>(questions.size() / 256, 1, 1024);
    job.step([&] { job.threads().for_runs(questions.size(), per_task, answer_some); });

    Bits answers;
    for (const std::uint8_t yes : own_answers) answers.push_back(yes != 0);
    group_.reduce(answers.words(), Reduce::bit_or);
    for (std::size_t at = 0; at < questions.size(); ++at) hear(questions[at], answers[at]);
    asked_before += questions.size();
  }
}

}  // namespace datastage
