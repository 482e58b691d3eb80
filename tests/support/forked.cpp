#include "tests/support/forked.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <iostream>

#include "base/text.hpp"
#include "tests/support/check.hpp"

namespace stoker::test {
namespace {

std::atomic<bool> a_check_failed{false};

// doctest has no other way to ask whether a check has failed.
struct FailureListener : doctest::IReporter {
  explicit FailureListener(const doctest::ContextOptions&) {}
  void log_assert(const doctest::AssertData& check) override {
    if (check.m_failed) a_check_failed = true;
  }
  void log_message(const doctest::MessageData& message) override {
    if ((message.m_severity & doctest::assertType::is_warn) == 0) a_check_failed = true;
  }
  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats&) override {}
  void test_case_start(const doctest::TestCaseData&) override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_end(const doctest::CurrentTestCaseStats&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}
};
DOCTEST_REGISTER_LISTENER("failures", 1, FailureListener);

int wait_for(pid_t child, int options = 0) {
  int status = -1;
  while (::waitpid(child, &status, options) < 0 && errno == EINTR) {
  }
  return status;
}

bool enter_mount_namespace() {
  if (::unshare(CLONE_NEWNS) != 0) {
    const std::string users = fmt::format("{0} {0} 1", ::geteuid());
    const std::string groups = fmt::format("{0} {0} 1", ::getegid());
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
    try {
      write_file("/proc/self/setgroups", "deny");
      write_file("/proc/self/uid_map", users);
      write_file("/proc/self/gid_map", groups);
    } catch (const StoreError&) {
      return false;
    }
  }
  return ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

// A new user namespace gives its maker all capabilities. The programs that it starts have none, and
// so could not open its descriptors in /proc as a user's programs can.
void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  REQUIRE(::syscall(SYS_capset, &header, none.data()) == 0);
}

}  // namespace

Forked::Forked(const std::function<void()>& body) {
  std::cout.flush();
  id_ = ::fork();
  REQUIRE(id_ >= 0);
  if (id_ > 0) return;

  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  a_check_failed = false;
  try {
    body();
  } catch (const std::exception& error) {
    FAIL_CHECK("the child threw: ", std::string(error.what()));
  } catch (...) {
    a_check_failed = true;
  }
  std::cout.flush();
  ::_exit(a_check_failed ? 1 : 0);
}

bool Forked::passed() { return id_ > 0 && wait_for(std::exchange(id_, 0)) == 0; }

void Forked::kill() {
  if (id_ <= 0) return;
  ::kill(id_, SIGKILL);
  wait_for(std::exchange(id_, 0));
}

void Forked::stop() {
  REQUIRE(id_ > 0);
  ::kill(id_, SIGSTOP);
  wait_for(id_, WUNTRACED);
}

Signal::Signal() : counter_(::eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) {}

void Signal::send() const { REQUIRE(::eventfd_write(counter_.get(), 1) == 0); }

void Signal::await() const {
  pollfd ready{counter_.get(), POLLIN, 0};
  REQUIRE(::poll(&ready, 1, 300'000) == 1);
  eventfd_t value = 0;
  REQUIRE(::eventfd_read(counter_.get(), &value) == 0);
}

void run_unprivileged(const std::function<void()>& body) {
  Forked child([&] {
    constexpr uid_t kNobody = 65534;
    if (::geteuid() == 0 && (::setgid(kNobody) != 0 || ::setuid(kNobody) != 0)) {
      SKIP("cannot become another user: " + error_text(errno));
    }
    body();
  });
  CHECK(child.passed());
}

void run_with_tmpfs(const fs::path& directory, std::uint64_t bytes, unsigned long flags,
                    const std::function<void()>& body) {
  fs::create_directories(directory);
  Forked child([&] {
    const std::string options = fmt::format("size={},mode=0700", bytes);
    if (!enter_mount_namespace() ||
        ::mount("tmpfs", directory.c_str(), "tmpfs", flags, options.c_str()) != 0) {
      SKIP("cannot mount a private tmpfs: " + error_text(errno));
    }
    if (::geteuid() != 0) drop_capabilities();
    body();
  });
  CHECK(child.passed());
}

void fill_disk(const fs::path& file) {
  const Descriptor out(::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  const std::string block(4096, 'x');
  while (::write(out.get(), block.data(), block.size()) > 0) {
  }
  REQUIRE(errno == ENOSPC);
}

}  // namespace stoker::test
