namespace stoker::doubles::ascend {

extern const int kRelease = STAND_IN_RELEASE;

}  // namespace stoker::doubles::ascend
