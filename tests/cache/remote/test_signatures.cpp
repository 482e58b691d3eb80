#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "cache/bundle/bundle.hpp"
#include "cache/compression.hpp"
#include "cache/signing/trust.hpp"
#include "tests/cache/remote/fixture.hpp"

namespace stoker::test {
namespace {

using cache::Cache;
using cache::Entry;
using cache::Keys;
using cache::SecretKey;
using cache::text_of;

const SecretKey kOurs = SecretKey::generate();
const SecretKey kTheirs = SecretKey::generate();
const Keys kSigning{.signing = kOurs};
const Keys kChecking{.trusted = {kOurs.public_key()}};

cache::Config with(const Keys& keys, cache::Config config) {
  config.keys = keys;
  return config;
}

struct SigningFixture : CacheFixture {
  fs::path export_signed(const fs::path& name, const Keys& keys) {
    Cache cache(with(keys, config({root / "maker"})));
    put_range(cache, 0, 1);
    cache.export_bundle(root / name, cache.list());
    return root / name;
  }

  // Rewrites a bundle's entry with sound checksums. `extra` is a blob that it may name.
  void alter(const fs::path& bundle, const std::function<void(Entry&)>& change) {
    Cache reader(config({bundle}));
    std::vector<Entry> entries = reader.list();
    change(entries.at(0));
    cache::write_bundle(bundle, root.path(), [&](cache::Writer& writer) {
      const auto source = [&](const Digest& digest) {
        const std::string bytes = reader.read(digest).value_or(extra);
        return cache::PackedBlob{digest, static_cast<std::int64_t>(bytes.size()),
                                 cache::pack(bytes)};
      };
      writer.add(entries, source, cache::IfPresent::keep);
    });
  }

  void check_refused(const fs::path& bundle, std::string_view words) {
    Cache layered(with(kChecking, config({directory, bundle})));
    CHECK(layered.find(key_of(0)).entries.empty());
    CHECK(layered.list().empty());
    CHECK_FALSE(layered.read(digest_of(record_of(0).metadata)));
    CHECK(layered.counts().refused == 1);
    CHECK_CONTAINS(layered.verify().problems.at(0), "without a trusted signature (1)");
    expect_warning(words);

    Cache importer(with(kChecking, config()));
    const TransferReport report = importer.import_bundle(bundle);
    CHECK((report.entries == 0 && report.refused == 1));
    CHECK(Cache(config()).list().empty());
    expect_warning(words);
  }

  const std::string extra = "something else";
};

TEST_CASE("keys are read from text and from files as people save them") {
  const TempDirectory directory;
  const std::string secret = text_of(kOurs);
  const std::string ours = text_of(kOurs.public_key());
  const std::string list = "# builders: old, new\r\n" + ours + "\tci\r\n";
  write_file(directory / "secret", "\xef\xbb\xbf" + secret + "\r\n");
  write_file(directory / "list", replace_all(list, "\tci", "\t# ci"));
  write_file(directory / "wrong", list);
  write_file(directory / "empty", "# none yet\n");
  const auto path = [&](const char* name) { return (directory / name).string(); };

  CHECK(cache::read_signing_key(secret).bytes == kOurs.bytes);
  CHECK(cache::read_signing_key(path("secret")).bytes == kOurs.bytes);
  CHECK(cache::read_trusted_keys(read_file(path("list"))) == kChecking.trusted);
  CHECK(cache::read_trusted_keys(path("list") + ":" + text_of(kTheirs.public_key())) ==
        std::vector{kOurs.public_key(), kTheirs.public_key()});
  CHECK(cache::without_secret_keys(secret) == "stoker-secret-***");

  CHECK_CONTAINS(error_of([&] { cache::read_signing_key(ours); }), "holds a public key");
  for (const auto& [setting, words] :
       std::vector<std::pair<std::string, std::string>>{{secret, "holds a secret key"},
                                                        {secret.substr(0, 60), "64 hex digits"},
                                                        {path("secret"), "holds a secret key"},
                                                        {path("wrong"), "64 hex digits"},
                                                        {path("empty"), "holds no key"},
                                                        {path("missing"), "cannot read"},
                                                        {" : ", "expected public keys"}}) {
    const std::string error = error_of([&text = setting] { cache::read_trusted_keys(text); });
    CHECK_CONTAINS(error, words);
    CHECK_FALSE(contains(error, secret.substr(20, 8)));
  }
}

TEST_CASE_FIXTURE(SigningFixture, "a signed bundle serves as a layer and after an import") {
  const fs::path bundle = export_signed("a.bundle", kSigning);
  Cache layered(with(kChecking, config({bundle})));
  CHECK(serves(layered, record_of(0)));
  CHECK(Cache(with(kChecking, config())).import_bundle(bundle).entries == 1);
  Cache cache(with(kChecking, config()));
  CHECK(serves(cache, record_of(0)));
  CHECK(warnings.empty());

  // Taking a key off the list also disowns what was imported under it.
  Cache revoked(with({.trusted = {kTheirs.public_key()}}, config()));
  CHECK_FALSE(serves(revoked, record_of(0)));
  put_range(revoked, 0, 1);
  CHECK(serves(revoked, record_of(0)));
}

TEST_CASE_FIXTURE(SigningFixture, "what no trusted key has signed is refused") {
  check_refused(export_signed("unsigned.bundle", {}), "kernel_0 is not signed");
  check_refused(export_signed("other.bundle", {.signing = kTheirs}), "not in TRUSTED_KEYS");
  // A store that poses as a bundle, by its name or by being named.
  fs::copy_file(root / "maker/store-v2.1.db", root / "store.db");
  check_refused(root / "store.db", "is not signed");
  fs::create_directory(root / "layer");
  fs::copy_file(root / "store.db", root / "layer/store.bundle");
  CHECK(Cache(with(kChecking, config({root / "layer"}))).list().empty());
  CHECK(Cache(with(kChecking, config({directory, root / "maker"}))).list().size() == 1);
}

TEST_CASE_FIXTURE(SigningFixture,
                  "a signature covers all that decides what is loaded or compiled") {
  const Digest other = digest_of(extra);
  for (const auto& change : std::vector<std::function<void(Entry&)>>{
           [&](Entry& entry) { entry.key = other; }, [&](Entry& entry) { entry.toolchain = other; },
           [&](Entry& entry) { entry.headers = other; },
           [&](Entry& entry) { entry.binary = other; },
           [&](Entry& entry) { entry.metadata = other; },
           [](Entry& entry) { entry.symbol = "other"; }, [](Entry& entry) { entry.name = "other"; },
           [](Entry& entry) { entry.target = "other"; },
           [](Entry& entry) { entry.binary_bytes = 0; },
           [](Entry& entry) { entry.kind = cache::EntryKind::action; },
           [](Entry& entry) { entry.jit = "other"; },
           [](Entry& entry) { entry.signature.pop_back(); },
           [](Entry& entry) { entry.signature[70] ^= 1; },
           [](Entry& entry) { entry.signature[190] ^= 1; }}) {
    const fs::path bundle = export_signed("a.bundle", kSigning);
    alter(bundle, change);
    CHECK(Cache(config({bundle})).list().size() == 1);
    check_refused(bundle, "was altered after it was signed");
  }
}

TEST_CASE_FIXTURE(SigningFixture,
                  "a signature of format 1 holds in a copy, and for no other kind") {
  const fs::path old = STOKER_SOURCE_DIR "/tests/tools/format_1";
  const Keys keys{.trusted = cache::read_trusted_keys((old / "signer.key.pub").native())};
  fs::copy_file(old / "signed.bundle", root / "old.bundle");
  Cache reader(with(keys, config({root / "old.bundle"})));
  for (const auto kind : {cache::EntryKind::kernel, cache::EntryKind::tuning}) {
    const Entry entry = reader.list(kind).at(0);
    const auto survives = [&](const std::function<void(Entry&)>& change) {
      reader.export_bundle(root / "new.bundle", {&entry, 1});
      alter(root / "new.bundle", change);
      return Cache(with(keys, config({root / "new.bundle"}))).list().size() == 1;
    };
    CHECK(survives([](Entry&) {}));
    CHECK_FALSE(survives([](Entry& copy) { copy.kind = cache::EntryKind::action; }));
    CHECK_FALSE(survives([](Entry& copy) { copy.jit = "Triton"; }));
    CHECK_FALSE(survives([](Entry& copy) {
      copy.kind = cache::EntryKind::kernel;
      copy.symbol = "(note)";
    }));
  }
}

TEST_CASE_FIXTURE(SigningFixture, "a blob that only collides with a signed one is refused") {
  // It stands in for a collision that the signer saw other bytes under the same digest.
  const fs::path bundle = export_signed("a.bundle", {});
  alter(bundle, [&](Entry& entry) {
    cache::Warnings unheard({});
    const cache::Record record = record_of(0);
    entry.imported = false;
    cache::Trust(kSigning, unheard).sign(entry, [&](const Digest& blob) {
      return blob == entry.headers    ? record.headers
             : blob == entry.metadata ? record.metadata
                                      : extra;
    });
  });
  Cache cache(with(kChecking, config({directory, bundle})));
  const Entry entry = cache.find(key_of(0)).entries.at(0);
  CHECK(cache.read(entry.headers));
  CHECK_FALSE(cache.read(entry.binary));
  CHECK(cache.import_bundle(bundle).entries == 0);
  expect_warning("altered");
}

TEST_CASE_FIXTURE(SigningFixture, "an unchecked import gains no trust, and no signature") {
  Cache(config()).import_bundle(export_signed("unsigned.bundle", {}));
  CHECK(Cache(with(kChecking, config())).list().empty());
  expect_warning("is not signed");
  Cache signer(with(kSigning, config()));
  signer.export_bundle(root / "again.bundle", signer.list());
  expect_warning("not signed, unless");
  CHECK(Cache(config({root / "again.bundle"})).list().at(0).signature.empty());

  Cache cache(with(kChecking, config()));
  CHECK(cache.import_bundle(export_signed("signed.bundle", kSigning)).entries == 1);
  CHECK(serves(cache, record_of(0)));
}

TEST_CASE_FIXTURE(SigningFixture, "an export moves checked entries to a new key") {
  const fs::path old = export_signed("old.bundle", {.signing = kTheirs});
  Cache cache(with({kOurs, {kTheirs.public_key()}}, config({old})));
  cache.export_bundle(root / "new.bundle", cache.list());
  Cache reader(with(kChecking, config({root / "new.bundle"})));
  CHECK(serves(reader, record_of(0)));
}

TEST_CASE_FIXTURE(SigningFixture,
                  "in a shared directory, a signed copy wins over an unsigned one") {
  int machines = 0;
  const auto machine = [&](const Keys& keys) {
    cache::Config shared = with(keys, config());
    shared.mode = cache::Mode::shared;
    fs::create_directory(shared.temp_directory /= std::to_string(++machines));
    return std::make_unique<Cache>(shared);
  };
  put_range(*machine({}), 0, 1);
  CHECK_FALSE(serves(*machine(kChecking), record_of(0)));
  expect_warning("is not signed");
  put_range(*machine(kSigning), 0, 1);
  CHECK(serves(*machine(kChecking), record_of(0)));
  // Larger bundles, until the two are merged.
  for (int number = 1; number < 17; ++number) put_range(*machine({}), number, number + 1, 20'000);
  CHECK(names_in(directory).size() < 16);
  CHECK(serves(*machine(kChecking), record_of(0)));
}

TEST_CASE_FIXTURE(RemoteFixture, "the remote tier carries signatures, and hides none") {
  Cache keyless(machine());
  put_range(keyless, 0, 1);
  Cache checker(with(kChecking, machine()));
  CHECK_FALSE(fetches(checker, record_of(0)));
  CHECK(checker.counts().refused == 1);
  expect_warning("is not signed");
  cache::Claims of_no_use = checker.claims();
  CHECK((of_no_use.try_claim(key_of(0)) && keyless.claims().try_claim(key_of(0))));

  // A signer passes on what it has fetched, but does not answer for it.
  Cache signer(with(kSigning, machine()));
  CHECK(fetches(signer, record_of(0)));
  run({"FLUSHALL"});
  signer.share(signer.list());
  CHECK(signer.counts().uploads == 1);
  CHECK_FALSE(fetches(checker, record_of(0)));

  put_range(signer, 0, 1);
  put_range(keyless, 0, 1);
  CHECK(fetches(checker, record_of(0)));
  CHECK(serves(checker, record_of(0)));
  Cache same_key(with({kOurs, {kTheirs.public_key()}}, machine()));
  CHECK(fetches(same_key, record_of(0)));
}

}  // namespace
}  // namespace stoker::test
