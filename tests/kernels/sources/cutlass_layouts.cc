// Prints CUTLASS's description of the matrix instructions, which NVIDIA tests on its devices. Each
// line is a name, a shape, and the values of a layout row by row.

#include <cstdio>

#include <cute/tensor.hpp>

namespace {

template <typename Layout>
void print_table(const char* name, const Layout& layout) {
  const int rows = cute::size<0>(layout);
  const int columns = cute::size<1>(layout);
  std::printf("%s %d %d", name, rows, columns);
  for (int i = 0; i < rows * columns; ++i) {
    std::printf(" %d", static_cast<int>(layout(i / columns, i % columns)));
  }
  std::printf("\n");
}

}  // namespace

int main() {
  using namespace cute;
  using Wide = MMA_Traits<SM80_16x8x16_F32BF16BF16F32_TN>;
  using Narrow = MMA_Traits<SM89_16x8x32_F32E4M3E4M3F32_TN>;
  print_table("a16", Wide::ALayout());
  print_table("b16", Wide::BLayout());
  print_table("a8", Narrow::ALayout());
  print_table("b8", Narrow::BLayout());
  print_table("d", Wide::CLayout());
  print_table("ldmatrix", Copy_Traits<SM75_U32x4_LDSM_N>::DstLayout());
  print_table("ldmatrix_transposed", Copy_Traits<SM75_U16x8_LDSM_T>::DstLayout());
  print_table("warpgroup_d", GMMA::CLayout_64xN<32>());

  alignas(1024) static uint8_t bytes[64 * 128];
  const auto layout = tile_to_shape(GMMA::Layout_K_SW128_Atom<uint8_t>(), Shape<_64, _128>());
  const auto tile = make_tensor(make_smem_ptr(bytes), layout);
  static int places[64 * 128];
  const auto table = make_tensor(&places[0], Shape<_64, _128>());
  for (int i = 0; i < 64 * 128; ++i) table(i) = static_cast<int>(&tile(i) - bytes);
  print_table("tile", table);

  // On the CPU it says that it has no address to put in, and leaves that 0.
  const uint64_t descriptor =
      GMMA::make_gmma_desc<GMMA::Major::K>(local_tile(tile, Shape<_64, _32>(), make_coord(0, 0)));
  std::printf("\ndescriptor 1 1 %llu\n", static_cast<unsigned long long>(descriptor));
}
