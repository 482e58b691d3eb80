# [NAME...] [-OPTION...]: fuzzes the parsers with libFuzzer, each for 60 s or -max_total_time=N
names=() options=() failed=()
pick_programs fuzz "$@"

need_packages clang-22 libclang-rt-22-dev
build fuzz "${names[@]/%/_fuzz}"

for name in "${names[@]}"; do
  corpus=build-fuzz/corpus/$name
  mkdir -p "$corpus"
  if [[ $name == binary && ! -f $corpus/seed-host ]]; then
    build release stoker_cli
    for target in sm_90a host; do
      build/bin/stoker compile examples/scale_rows dtype=f32 cols=8 rows=1 --target "$target" \
        --cache-dir build-fuzz/store -o "$corpus/seed-$target" >/dev/null
    done
  fi
  say "fuzz $name"
  STOKER_FUZZ_CORPUS=$corpus "build-fuzz/fuzz/${name}_fuzz" "$corpus" -max_total_time=60 -timeout=30 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="build-fuzz/$name-" \
    "${options[@]}" || failed+=("$name")
done
((${#failed[@]} == 0)) || fail "failed: ${failed[*]}. Each input is kept as build-fuzz/NAME-*"
