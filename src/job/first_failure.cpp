#include "datastage/job/first_failure.hpp"

#include "datastage/sys/text.hpp"
#include "datastage/sys/thread_pool.hpp"

namespace datastage {

void FirstFailure::capture(const std::function<void()>& work) noexcept {
  if (!failed_) capture_always(work);
}

void FirstFailure::capture_always(const std::function<void()>& work) noexcept {
  try {
    work();
  } catch (const ThreadPool::Cancelled&) {
    // Another failure is the cause.
  } catch (const Error& error) {
    record(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    record(Exit::usage, "out of memory; give the job more (ulimit -v), or lower --memory");
  } catch (const std::exception& error) {
    record(Exit::transport, escaped(error.what()));
  }
}

void FirstFailure::record(Exit status, std::string text, std::optional<Blame> blame) {
  const Blame by_status = status == Exit::destination ? Blame::bad_node : Blame::job;
  const std::lock_guard lock{mutex_};
  const bool had_failed = failed_.exchange(true);
  if (!had_failed) cause_ = {status, clock_.current(), std::move(text), blame.value_or(by_status)};
}

std::optional<FirstFailure::Cause> FirstFailure::cause() const {
  const std::lock_guard lock{mutex_};
  return cause_;
}

void FirstFailure::set_subject(std::string_view path) {
  const std::lock_guard lock{mutex_};
  subject_ = ", at work on " + quote(path);
}

std::string FirstFailure::subject() const {
  const std::lock_guard lock{mutex_};
  return subject_;
}

}  // namespace datastage
