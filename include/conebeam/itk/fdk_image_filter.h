/* FDK as an ITK filter, used as rtk::FDKConeBeamReconstructionFilter is. C++17, header-only.
 *
 * Input 0 is a volume, to which the reconstruction is added, in 1/mm; input 1 is the stack of
 * projections. Lengths are in millimetres. The filter computes the requested region only.
 * image_filter_base.h has the calls and the rules that all of conebeam's filters share.
 */
#ifndef CONEBEAM_ITK_FDK_IMAGE_FILTER_H
#define CONEBEAM_ITK_FDK_IMAGE_FILTER_H

#include <algorithm>
#include <memory>

#include "conebeam/check.h"
#include "conebeam/fdk.h"
#include "conebeam/itk/image_filter_base.h"

namespace conebeam {

template <typename TVolume = itk::Image<float, 3>, typename TProjections = TVolume>
class FDKImageFilter : public ProjectionsToVolumeFilter<FDKImageFilter<TVolume, TProjections>,
                                                        TVolume, TProjections, cone_fdk_settings> {
  using Base = ImageFilterBase<FDKImageFilter, TVolume, TProjections, cone_fdk_settings>;
  friend Base;

public:
  ITK_DISALLOW_COPY_AND_MOVE(FDKImageFilter);
  using Self = FDKImageFilter;
  using Superclass = ProjectionsToVolumeFilter<Self, TVolume, TProjections, cone_fdk_settings>;
  using Pointer = itk::SmartPointer<Self>;
  using ConstPointer = itk::SmartPointer<const Self>;

  const char *GetNameOfClass() const override { return "FDKImageFilter"; }

  /* The three settings of RTK's ramp filter. Each is turned off by 0. */
  void SetTruncationCorrection(double share) { Change(m_Settings.padding, share); }

  void SetHannCutFrequency(double cutoff) {
    Change(m_Settings.window, cutoff == 0 ? CONE_WINDOW_RAM_LAK : CONE_WINDOW_HANN);
    Change(m_Settings.cutoff, cutoff == 0 ? 1 : std::min(cutoff, 1.0));
  }

  void SetHannCutFrequencyY(double cutoff) { Change(m_Settings.axial_hann, std::min(cutoff, 1.0)); }

  /* Whether a shifted detector is weighted as a half-fan scan. On by default. */
  void SetDisplacedDetector(bool on) { Change(m_Settings.displaced_detector, int32_t{on}); }

  bool GetDisplacedDetector() const { return m_Settings.displaced_detector != 0; }

  itkBooleanMacro(DisplacedDetector);

  /* As on RTK's Parker filter: a gap of this many radians makes a short scan. */
  void SetAngularGapThreshold(double gap) { Change(m_Settings.short_scan_gap, gap); }

  double GetAngularGapThreshold() const { return m_Settings.short_scan_gap; }

  /* Weights the views as RTK does, also where that gives wrong values. Off by default. */
  void SetRTKWeights(bool on) { Change(m_Settings.rtk_weights, int32_t{on}); }

  bool GetRTKWeights() const { return m_Settings.rtk_weights != 0; }

  itkBooleanMacro(RTKWeights);

  /* Direct by default; conebeam/settings.h describes the others. */
  void SetMethod(cone_method method) { Change(m_Settings.method, method); }

  cone_method GetMethod() const { return m_Settings.method; }

  /* Tests the geometry and the corrections against the projections first, as conebeam/check.h
   * describes. That is one more pass over them, on the CPU. Off by default. */
  itkSetMacro(CheckScan, bool);
  itkGetConstMacro(CheckScan, bool);
  itkBooleanMacro(CheckScan);

  /* Where the last region was computed, and how long it took. */
  itkGetConstReferenceMacro(Report, cone_fdk_report);

protected:
  FDKImageFilter(cone_hardware hardware, int32_t device) : Superclass(hardware, device) {
    cone_fdk_default_settings(&m_Settings);
  }

  ~FDKImageFilter() override = default;

  void GenerateOutputInformation() override {
    Superclass::GenerateOutputInformation();
    m_IsChecked = false;
  }

  void GenerateData() override {
    const auto job = this->DescribeJob();
    cone_fdk_settings settings = this->MakeSettings();
    cone_corrections none;
    this->CheckLineIntegrals(settings, none);
    cone_fdk *made = nullptr;
    cone_error error;
    const cone_status created =
        cone_fdk_create(job.geometry.get(), &job.detector, &job.grid, &settings, &made, &error);
    const std::unique_ptr<cone_fdk, decltype(&cone_fdk_destroy)> filter(made, cone_fdk_destroy);
    const bool checks = created == CONE_OK && m_CheckScan && !m_IsChecked;
    this->Verify(checks ? Check(*job.geometry, job.detector, settings, &error) : created, error);
    this->Produce(false,
                  [&](const cone_source *source, const cone_sink *sink, cone_error *failure) {
                    const cone_status status = cone_fdk_run(made, source, sink, failure);
                    cone_fdk_get_report(made, &m_Report, nullptr);
                    return status;
                  });
  }

private:
  using Base::Change;
  using Base::m_Settings;

  cone_status Check(const cone_geometry &geometry, const cone_detector &detector,
                    cone_fdk_settings settings, cone_error *error) {
    settings.progress = {this, [](void *user, double) -> int {
                           return static_cast<Self *>(user)->GetAbortGenerateData();
                         }};
    const cone_source source = this->MakeSource();
    const cone_status status =
        cone_check_scan(&geometry, &detector, &source, &settings, nullptr, error);
    m_IsChecked = status == CONE_OK;
    return status;
  }

  cone_fdk_report m_Report{};
  bool m_CheckScan = false;
  bool m_IsChecked = false; /* since the last change; one check serves all regions */
};

} // namespace conebeam

#endif
