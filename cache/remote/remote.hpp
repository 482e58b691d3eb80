#pragma once

// Entries on the remote tier, in format 2. Each RemoteStore says where it keeps them.
//
// A blob is one zstd frame without a dictionary. A key has a slot for each toolchain, header list
// and signer. An entry is these fields, each after its length in decimal and a line feed, with
// digests in hex.
// They mean what they do in local/format.hpp. Version 1 ends with the signature.
//
//   key, toolchain, headers, binary, metadata, symbol, name, target, binary_bytes, created,
//   checksum, signature, kind, jit, compile_time
//
// The server may drop any key at any time: an entry that lacks a blob is a miss.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <stoker/store_reports.hpp>

#include "cache/cache.hpp"
#include "cache/local/writer.hpp"
#include "cache/remote/remote_store.hpp"
#include "cache/signing/trust.hpp"

namespace stoker::cache {

// Entries and blobs on the server. Whatever it returns has been checked. Each call is a few
// round trips, so callers keep them small. Thread-safe; trouble is a warning, and then a miss.
class Remote {
 public:
  struct Blob {
    std::string bytes;
    PackedBlob packed;
  };
  using Blobs = std::unordered_map<Digest, Blob>;

  Remote(std::shared_ptr<RemoteStore> server, Trust& trust)
      : server_(std::move(server)), trust_(trust) {}

  // Each key's entries, the newest first.
  std::vector<std::vector<Entry>> find(std::span<const Digest> keys);
  // All entries, the newest first. Throws StoreError if the server does not give all of them.
  std::vector<RemoteEntry> list();
  // Adds those of `digests` that `blobs` lacks and the server has.
  void read(std::span<const Digest> digests, std::uint64_t expected_bytes, Blobs& blobs);

  // The entries that the server lacks, or has only in part. None while it is in trouble.
  std::vector<Entry> lacking(std::span<const Entry> entries);
  // Writes over what is there, since that may be damaged. Returns how many the server took.
  std::size_t write(std::span<const Entry> entries, const BlobSource& source);

  // As far as the server has shown.
  Origin origin() const;
  const std::shared_ptr<RemoteStore>& server() const { return server_; }
  // Asks whatever has happened before.
  RemoteStatus status() const;

 private:
  std::string slot_of(const Entry& entry) const;

  std::shared_ptr<RemoteStore> server_;
  Trust& trust_;
};

}  // namespace stoker::cache
