#include "cache/remote/redis/connection.hpp"

#include <fmt/core.h>
#include <hiredis.h>
#include <sys/stat.h>

#include <memory>
#include <new>

namespace stoker::cache {
namespace {

constexpr std::size_t kMostReplyBytes = std::size_t{96} << 20;
constexpr long long kLongestList = 1 << 16;
constexpr const char* kGarbage = "its answer is not that of Valkey or Redis";

Reply convert(const redisReply& raw) {
  const auto text_of = [](const redisReply& item) {
    return item.str == nullptr ? std::string() : std::string(item.str, item.len);
  };
  using Type = Reply::Type;
  switch (raw.type) {
    case REDIS_REPLY_NIL:
      return {};
    case REDIS_REPLY_INTEGER:
      return {.type = Type::integer, .integer = raw.integer};
    case REDIS_REPLY_STRING:
      return {.type = Type::text, .text = text_of(raw)};
    case REDIS_REPLY_STATUS:
      return {.type = Type::status, .text = text_of(raw)};
    case REDIS_REPLY_ERROR:
      return {.type = Type::error, .text = text_of(raw)};
    case REDIS_REPLY_ARRAY: {
      Reply reply{.type = Type::list};
      for (const redisReply* item : std::span(raw.element, raw.elements)) {
        if (item->type != REDIS_REPLY_ARRAY) reply.list.push_back(text_of(*item));
        for (const redisReply* inner : std::span(item->element, item->elements)) {
          reply.list.push_back(text_of(*inner));
        }
      }
      return reply;
    }
    default:
      throw RemoteError(kGarbage);
  }
}

// hiredis's parser, kept from allocating whatever a list's header asks for.
class Parser {
 public:
  explicit Parser(std::uint64_t most_bytes) : room_(most_bytes) {
    if (!reader_) throw std::bad_alloc();
    usual_ = guarded_ = *reader_->fn;
    // The count's type differs between releases of hiredis.
    guarded_.createArray = [](const redisReadTask* task, auto count) -> void* {
      // Only SCAN's answer has a list inside a list, as its second item.
      const bool may_be_list =
          task->parent == nullptr || (task->parent->parent == nullptr && task->idx == 1);
      if (!may_be_list || static_cast<long long>(count) > kLongestList) return nullptr;
      return static_cast<redisReplyObjectFunctions*>(task->privdata)->createArray(task, count);
    };
    reader_->fn = &guarded_;
    reader_->privdata = &usual_;
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;

  // Appends the replies that `bytes` complete.
  void feed(std::string_view bytes, std::vector<Reply>& replies) {
    if (bytes.size() > room_) throw RemoteError("its answer is too long");
    room_ -= bytes.size();
    if (redisReaderFeed(reader_.get(), bytes.data(), bytes.size()) != REDIS_OK) {
      throw RemoteError(kGarbage);
    }
    while (true) {
      void* raw = nullptr;
      if (redisReaderGetReply(reader_.get(), &raw) != REDIS_OK) throw RemoteError(kGarbage);
      if (raw == nullptr) return;
      const std::unique_ptr<void, void (*)(void*)> owned(raw, freeReplyObject);
      replies.push_back(convert(*static_cast<const redisReply*>(raw)));
    }
  }

 private:
  redisReplyObjectFunctions usual_{};
  redisReplyObjectFunctions guarded_{};
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_{redisReaderCreate(),
                                                               redisReaderFree};
  std::uint64_t room_;
};

}  // namespace

void Pipeline::add(std::initializer_list<std::string_view> words) {
  std::vector<const char*> starts;
  std::vector<std::size_t> sizes;
  for (const std::string_view word : words) {
    starts.push_back(word.empty() ? "" : word.data());
    sizes.push_back(word.size());
  }
  char* raw = nullptr;
  const auto size =
      redisFormatCommandArgv(&raw, static_cast<int>(words.size()), starts.data(), sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owned(raw, redisFreeCommand);
  bytes_.append(raw, size);
  ++size_;
}

RedisConnection::RedisConnection(const RemoteAddress& address, Deadline deadline)
    : socket_(address, deadline) {
  Pipeline greeting;
  // Tries a write before logging in. XX makes it change nothing. A Unix socket needs no password if
  // its permissions keep others out.
  struct stat socket{};
  const bool probes = address.socket.empty() || ::stat(address.socket.c_str(), &socket) != 0 ||
                      (socket.st_mode & S_IWOTH) != 0;
  if (probes) greeting.add({"SET", "stoker:1:blob:probe", "", "XX"});
  if (!address.user.empty()) {
    greeting.add({"AUTH", address.user, address.password});
  } else if (!address.password.empty()) {
    greeting.add({"AUTH", address.password});
  }
  const bool logs_in = !address.user.empty() || !address.password.empty();
  if (address.database != 0) greeting.add({"SELECT", std::to_string(address.database)});

  // The server's own words are left out, since they may repeat the password.
  std::vector<Reply> replies = exchange(greeting, deadline);
  if (probes) {
    const Reply& probe = replies.front();
    if (probe.is_error("ERR max number")) throw RemoteError("it has too many clients");
    if (probe.is_error("DENIED")) throw RemoteError("it is in protected mode; give it a password");
    is_open_to_all_ = !probe.is_error("NOAUTH") && !probe.is_error("NOPERM");
    replies.erase(replies.begin());
  }
  // A client certificate is a credential too, if the server turns away whoever has none.
  if (is_open_to_all_ && !address.cert_file.empty()) {
    RemoteAddress stranger{
        .host = address.host, .port = address.port, .tls = true, .ca_file = address.ca_file};
    try {
      const RedisConnection accepted(stranger, deadline);
    } catch (const RemoteError&) {
      if (std::chrono::steady_clock::now() >= deadline) throw;
      is_open_to_all_ = false;
    }
  }
  for (const Reply& reply : replies) {
    if (reply.type == Reply::Type::status) continue;
    if (reply.type != Reply::Type::error) throw RemoteError(kGarbage);
    if (reply.is_error("ERR max number")) throw RemoteError("it has too many clients");
    if (reply.is_error("NOAUTH")) throw RemoteError("it wants a password");
    if (logs_in && &reply == &replies.front()) {
      throw RemoteError("it does not accept this user and password");
    }
    throw RemoteError(fmt::format("it does not offer database {}", address.database));
  }
}

std::vector<Reply> RedisConnection::exchange(const Pipeline& commands, Deadline deadline,
                                             std::uint64_t expected_bytes) {
  Parser parser(kMostReplyBytes + expected_bytes);
  std::vector<Reply> replies;
  std::vector<char> buffer(32 << 10);
  std::string_view pending = commands.bytes();
  while (replies.size() < commands.size()) {
    parser.feed(socket_.transfer(pending, buffer, deadline), replies);
  }
  if (replies.size() > commands.size() || !pending.empty()) throw RemoteError(kGarbage);
  return replies;
}

}  // namespace stoker::cache
