// ITK's NRRD reader does not free its header or its message when it throws for a damaged file.
extern "C" __attribute__((visibility("default"))) const char *__lsan_default_suppressions() {
  return "leak:itk_nrrdNew\nleak:itk_biffGet\n";
}
