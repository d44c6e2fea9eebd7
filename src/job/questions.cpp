#include "datastage/job/questions.hpp"

#include "datastage/sys/bits.hpp"
#include "datastage/sys/hash.hpp"
#include "datastage/sys/pack.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

/// What all ranks of a group ask at a time.
constexpr std::size_t turn_bytes = 2_MiB;

}  // namespace

void Questions::add(std::string_view question) {
  const std::lock_guard lock{mutex_};
  if (pieces_.empty() || pieces_.back().size() > turn_bytes / group_.size()) pieces_.emplace_back();
  pack(pieces_.back(), question);
  digest_ += digest_of(question);
}

void Questions::ask(Job& job, const Answer& answer, const Hear& hear) {
  std::uint64_t asked_before = 0;
  for (auto turns = job.cluster().world.reduced(pieces_.size(), Reduce::max); turns > 0; --turns) {
    const std::vector<std::string> pieces = group_.all_gather(pieces_.empty() ? "" : pieces_.front());
    if (!pieces_.empty()) pieces_.pop_front();
    const std::vector<std::string_view> questions = unpack_texts(pieces);

    std::vector<std::uint8_t> own_answers(questions.size());
    job.step([&] {
      const std::size_t run = std::clamp<std::size_t>(questions.size() / 256, 1, 1024);
      job.threads().for_runs(questions.size(), run, [&](std::size_t begin, std::size_t end) {
        for (auto at = begin; at < end; ++at) {
          own_answers[at] = answer(asked_before + at, questions[at]) ? 1 : 0;
        }
      });
    });
    Bits answers;
    for (const std::uint8_t yes : own_answers) answers.push_back(yes != 0);
    group_.reduce(answers.words(), Reduce::bit_or);
    for (std::size_t at = 0; at < questions.size(); ++at) hear(questions[at], answers[at]);
    asked_before += questions.size();
  }
}

}  // namespace datastage
