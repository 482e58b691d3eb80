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

// Where each element of a tile of such atoms lies in shared memory.
template <typename T, typename Atom, typename Shape, typename... Order>
auto print_tile(const char* name, Atom atom, Shape shape, Order... order) {
  alignas(1024) static T elements[64 * 128];
  static int places[64 * 128];
  const auto tile =
      cute::make_tensor(cute::make_smem_ptr(elements), cute::tile_to_shape(atom, shape, order...));
  const auto table = cute::make_tensor(&places[0], shape);
  for (int i = 0; i < cute::size(shape); ++i) table(i) = static_cast<int>(&tile(i) - elements);
  print_table(name, table);
  return tile;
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
  print_table("warpgroup_d128", GMMA::CLayout_64xN<128>());
  print_table("warpgroup_a", GMMA::ALayout_64x16());
  print_table("stmatrix", Copy_Traits<SM90_U32x4_STSM_N>::SrcLayout());

  const auto tile =
      print_tile<uint8_t>("tile", GMMA::Layout_K_SW128_Atom<uint8_t>(), Shape<_64, _128>());
  print_tile<uint8_t>("tile64", GMMA::Layout_K_SW64_Atom<uint8_t>(), Shape<_64, _64>());
  print_tile<uint8_t>("tile32", GMMA::Layout_K_SW32_Atom<uint8_t>(), Shape<_64, _32>());
  // n by k, with all 32 of k for the first 64 of n before the rest.
  const auto transposed = print_tile<uint16_t>("transposed", GMMA::Layout_MN_SW128_Atom<uint16_t>(),
                                               Shape<_128, _32>(), Step<_2, _1>());

  // On the CPU it says that it has no address to put in, and leaves that 0.
  const uint64_t plain =
      GMMA::make_gmma_desc<GMMA::Major::K>(local_tile(tile, Shape<_64, _32>(), make_coord(0, 0)));
  const uint64_t across = GMMA::make_gmma_desc<GMMA::Major::MN>(
      local_tile(transposed, Shape<_128, _16>(), make_coord(0, 0)));
  std::printf("\ndescriptor 1 2 %llu %llu\n", static_cast<unsigned long long>(plain),
              static_cast<unsigned long long>(across));
}
