#include "runtime/action/standby/choice.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <map>

#include "base/text.hpp"
#include "runtime/action/job_budget.hpp"
#include "runtime/action/observer.hpp"
#include "runtime/action/standby/prefix_log.hpp"
#include "runtime/action/standby/self_check.hpp"

namespace stoker::action::standby {
namespace {

// Half of the memory that the job budget sets aside for each job.
constexpr std::uint64_t kStandbyBytesPerJob = std::uint64_t{1} << 30;
// The cause may pass, as a lack of memory does.
constexpr std::int64_t kRefusalSeconds = 600;
constexpr std::size_t kMostSightings = 1024;

// The standbys of one command, over all its prefixes, and what the store remembers of them.
class Choice {
 public:
  Choice(const Work& work, const Options& options, const Site& site)
      : work_(work),
        options_(options),
        site_(site),
        family_(fmt::format("stoker-standby-{}-", KeyBuilder("standbys/1")
                                                      .add("store", site.store)
                                                      .add("user", std::to_string(::geteuid()))
                                                      .finish()
                                                      .hex())),
        command_(KeyBuilder("standby/1")
                     .add("library", digest_of(observer_library()))
                     .add("command", work.key)
                     .finish()),
        surroundings_(surroundings_of(work.call.process)) {}

  std::optional<Usage> run(const fs::path& errors, const std::string& log) {
    std::optional<Connection> standby;
    const Prefix* prefix = nullptr;
    for (auto next = work_.prefixes.rbegin(); next != work_.prefixes.rend() && !standby; ++next) {
      if (std::optional<Connection> found = Connection::to(address_of(*next))) {
        standby.emplace(std::move(*found));
        prefix = &*next;
      }
    }
    // A further standby has to parse everything again, so it must cover a good deal more.
    if (const Prefix* wanted = prefix == &work_.prefixes.back() ? nullptr : longest_in_demand();
        wanted != nullptr && (!standby || wanted->size > prefix->size + prefix->size / 4) &&
        !is_refused(*wanted)) {
      prefix = wanted;
      standby.emplace(Connection::to_new(address_of(*prefix), work_, *prefix, site_));
    }
    if (!standby) return std::nullopt;

    try {
      return run_in(*standby, *prefix, errors, log);
    } catch (const LastingDoubt&) {
      refuse(*prefix);
      if (std::optional<Connection> again = Connection::to(address_of(*prefix))) again->dismiss();
      throw;
    }
  }

 private:
  Usage run_in(Connection& standby, const Prefix& prefix, const fs::path& errors,
               const std::string& log) const {
    // The one who started it checks while it parses, and so the others need not.
    if (standby.started_it()) check_once();
    const double shared_seconds = standby.wait_until_ready(site_);
    if (!standby.started_it()) check_once();
    const std::optional<std::string> events = inherited_events(standby.process(), work_);
    if (!events) {
      standby.dismiss();
      throw Doubt("a file has changed since its standby read it");
    }
    if (standby.started_it() && !keep_within(budget(), family_, standby.process())) refuse(prefix);
    const Descriptor file(::open(log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (::write(file.get(), events->data(), events->size()) != std::ssize(*events)) {
      ::unlink(log.c_str());  // As any process does that cannot write to it.
      throw Doubt("the log of its reads cannot be written");
    }
    return {shared_seconds, standby.run(work_, prefix, errors, log, site_)};
  }

  Digest key(std::string_view purpose, const Digest& subject = {}) const {
    return KeyBuilder(purpose).add("command", command_).add("subject", subject).finish();
  }

  std::string address_of(const Prefix& prefix) const {
    return family_ + key(surroundings_.hex(), prefix.digest).hex();
  }

  std::uint64_t budget() const {
    return kStandbyBytesPerJob * std::min(job_budget(options_.settings), default_job_budget());
  }

  // Starting a standby costs a little, which a lone compile must not pay. So one is started only
  // for a prefix that was seen so recently that a standby would still be there. Notes this call's.
  const Prefix* longest_in_demand() const {
    if (options_.expects_more) return &work_.prefixes.back();
    const std::int64_t now = std::time(nullptr);
    const std::string before = options_.store.recall(key("sightings")).value_or("");
    std::string sightings;
    const Prefix* longest = nullptr;
    std::map<std::string_view, std::string_view> recent;  // Each line is "DIGEST TIME".
    for (const std::string_view line : split(before, '\n')) {
      const auto words = split(line, ' ');
      const std::int64_t time = parse_integer(words.back()).value_or(0);
      if (time >= now - site_.idle_time.count() && recent.size() < kMostSightings)
        recent.emplace(words.front(), line);
    }
    for (const Prefix& prefix : work_.prefixes) {
      if (recent.erase(prefix.digest.hex()) != 0) longest = &prefix;
      sightings += fmt::format("{} {}\n", prefix.digest.hex(), now);
    }
    for (const auto& [digest, line] : recent) sightings.append(line) += '\n';
    options_.store.remember(key("sightings"), sightings);
    return longest;
  }

  bool is_refused(const Prefix& prefix) const {
    const std::string time = options_.store.recall(key("refusal", prefix.digest)).value_or("");
    return parse_integer(time).value_or(0) > std::time(nullptr) - kRefusalSeconds;
  }

  void refuse(const Prefix& prefix) const {
    options_.store.remember(key("refusal", prefix.digest), std::to_string(std::time(nullptr)));
  }

  void check_once() const {
    if (options_.store.recall(key("check"))) return;
    check_against_plain_run(work_.call, "stoker-check-" + digest_of(site_.scratch.native()).hex(),
                            site_);
    options_.store.remember(key("check"), "passed");
  }

  const Work& work_;
  const Options& options_;
  const Site& site_;
  const std::string family_;
  const Digest command_;
  const Digest surroundings_;
};

}  // namespace

std::optional<Usage> run_in_standby(const Work& work, const Options& options, const Site& site,
                                    const fs::path& errors, const std::string& log) {
  if (work.prefixes.empty()) return std::nullopt;
  return Choice(work, options, site).run(errors, log);
}

}  // namespace stoker::action::standby
