#pragma once

// The remote tier in an S3 bucket, below the address's prefix:
//
//   blob/DIGEST          A blob.
//   entries-2/KEY/SLOT   An entry in format 2.
//   lease/KEY            A lease's owner. It is made by a conditional write, and has run out when
//                        the server's date is far enough past its time of modification.
//
// Machines do not count each other's jobs here, so a plan is shared out by leases alone.

#include "cache/remote/object_store/s3_client.hpp"
#include "cache/remote/remote_store.hpp"

namespace stoker::cache {

class S3Store final : public RemoteStore {
 public:
  S3Store(const RemoteAddress& address, const Network& network, std::shared_ptr<Warnings> warnings)
      : RemoteStore(address, std::move(warnings)), client_(address.bucket, network) {}

  Answer<std::vector<StoredEntry>> get_entries(std::span<const Digest> keys) override;
  Answer<std::optional<std::string>> get_blobs(std::span<const Digest> blobs,
                                               std::uint64_t expected_bytes) override;
  Answer<bool> has_blobs(std::span<const Digest> blobs) override;
  Answer<bool> put_blobs(std::span<const PackedBlob> blobs) override;
  Answer<bool> put_entries(std::span<const NewEntry> entries) override;
  Answer<Digest> list_keys() override;
  RemoteStatus status() override;

  std::optional<std::string> take_lease(const std::string& name, const std::string& owner) override;
  Answer<std::string> lease_owners(std::span<const std::string> names) override;
  void set_lease(const std::string& name, const std::string& owner) override;
  Answer<bool> renew_leases(const LeaseOwners& leases) override;
  void drop_leases(std::span<const std::string> names) override;

 private:
  // A transient status that lasts is a failure of all. The caller judges the other statuses.
  Answer<HttpResponse> ask(std::vector<HttpRequest> requests, std::uint64_t expected_bytes = 0);
  // Says which succeeded, and complains of the others, but not of a missing object.
  Answer<bool> ask_whether(std::vector<HttpRequest> requests);
  bool expect_success(const HttpResponse& response);
  // The names below each of the prefixes.
  Answer<std::vector<std::string>> list(const std::vector<std::string>& prefixes);
  void probe(const HttpLimits& limits);
  std::string blob_key(const Digest& blob) const;
  std::string lease_key(const std::string& name) const;
  // Empty for a lease that is missing or has run out.
  std::string owner_in(const HttpResponse& response) const;

  S3Client client_;
  std::atomic<bool> is_probed_ = false;
};

}  // namespace stoker::cache
