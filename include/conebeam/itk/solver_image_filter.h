/* The solvers as ITK filters, used as RTK's SART and conjugate-gradient filters are. C++17,
 * header-only.
 *
 * Input 0 is a volume in 1/mm, which the reconstruction replaces. Unless it is all zeros, it is the
 * start. Input 1 is the stack of projections. The filter always computes the whole volume, and
 * fires an itk::IterationEvent after each pass. image_filter_base.h has the calls and the rules
 * that all of conebeam's filters share; of the settings, `algorithm`, `masked` and `observer` are
 * ignored too.
 */
#ifndef CONEBEAM_ITK_SOLVER_IMAGE_FILTER_H
#define CONEBEAM_ITK_SOLVER_IMAGE_FILTER_H

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "conebeam/itk/image_filter_base.h"
#include "conebeam/solver.h"

namespace conebeam {

template <cone_algorithm Algorithm, typename TVolume = itk::Image<float, 3>,
          typename TProjections = TVolume>
class SolverImageFilter
    : public ProjectionsToVolumeFilter<SolverImageFilter<Algorithm, TVolume, TProjections>, TVolume,
                                       TProjections, cone_solver_settings> {
  using Base = ImageFilterBase<SolverImageFilter, TVolume, TProjections, cone_solver_settings>;
  friend Base;

public:
  ITK_DISALLOW_COPY_AND_MOVE(SolverImageFilter);
  using Self = SolverImageFilter;
  using Superclass = ProjectionsToVolumeFilter<Self, TVolume, TProjections, cone_solver_settings>;
  using Pointer = itk::SmartPointer<Self>;
  using ConstPointer = itk::SmartPointer<const Self>;

  const char *GetNameOfClass() const override { return "SolverImageFilter"; }

  /* Replaces all settings with those of cone_solver_rtk_settings, so call it first. */
  void UseRTKDefaults() {
    cone_solver_rtk_settings(&m_Settings, Algorithm);
    this->Modified();
  }

  /* Optional images, index by index like the projections and like the volume. */
  itkSetInputMacro(InputWeights, TVolume);
  itkGetInputMacro(InputWeights, TVolume);
  itkSetInputMacro(SupportMask, TVolume);
  itkGetInputMacro(SupportMask, TVolume);

  /* These have RTK's names. conebeam/solver.h says which algorithm has which. */
  void SetNumberOfIterations(int64_t passes) { Change(m_Settings.passes, passes); }

  void SetNumberOfProjectionsPerSubset(int64_t views) { Change(m_Settings.subset_views, views); }

  void SetLambda(double relaxation) { Change(m_Settings.relaxation, relaxation); }

  void SetEnforcePositivity(bool on) { Change(m_Settings.positivity, int32_t{on}); }

  void SetTikhonov(double weight) { Change(m_Settings.tikhonov, weight); }

  void SetGamma(double weight) { Change(m_Settings.gamma, weight); }

  void SetDisableDisplacedDetectorFilter(bool off) {
    Change(m_Settings.displaced_detector, int32_t{!off});
  }

  void SetBackProjector(cone_operator operation) { Change(m_Settings.backprojector, operation); }

  /* TV: a factor on the penalty that the data suggest. */
  void SetStrength(double strength) { Change(m_Settings.strength, strength); }

  /* Whether the grid that is solved on is grown to hold what the rays cross. */
  void SetGrow(bool on) { Change(m_Settings.grow, int32_t{on}); }

  /* The passes of the update in progress, or of the last. */
  const std::vector<cone_pass> &GetPasses() const { return m_Passes; }

  /* Its `history` is NULL; see GetPasses. */
  itkGetConstReferenceMacro(Report, cone_solver_report);

protected:
  SolverImageFilter(cone_hardware hardware, int32_t device) : Superclass(hardware, device) {
    cone_solver_default_settings(&m_Settings, Algorithm);
  }

  ~SolverImageFilter() override = default;

  void EnlargeOutputRequestedRegion(itk::DataObject *output) override {
    output->SetRequestedRegionToLargestPossibleRegion();
  }

  void GenerateData() override {
    const auto job = this->DescribeJob();
    const std::optional<cone_image> weights = OptionalView(GetInputWeights(), "the weights");
    const std::optional<cone_image> mask = OptionalView(GetSupportMask(), "the mask");
    const std::optional<cone_image> start =
        OptionalView(HasStart() ? this->GetInput() : nullptr, "input 0");
    cone_solver_inputs inputs{};
    inputs.struct_size = sizeof inputs;
    inputs.weights = weights ? &*weights : nullptr;
    inputs.mask = mask ? &*mask : nullptr;
    inputs.start = start ? &*start : nullptr;

    cone_solver_settings settings = this->MakeSettings();
    settings.algorithm = Algorithm;
    settings.weighting = weights ? CONE_WEIGHTING_GIVEN : settings.weighting;
    settings.masked = mask.has_value();
    settings.start = start ? CONE_START_GIVEN : settings.start;
    settings.observer = {this, Passed};
    cone_corrections none;
    this->CheckLineIntegrals(settings, none);
    cone_solver *made = nullptr;
    cone_error error;
    const cone_status created =
        cone_solver_create(job.geometry.get(), &job.detector, &job.grid, &settings, &made, &error);
    const std::unique_ptr<cone_solver, void (*)(cone_solver *)> solver(made, cone_solver_destroy);
    this->Verify(created, error);

    m_Passes.clear();
    this->Produce(true, [&](const cone_source *source, const cone_sink *sink, cone_error *failure) {
      const cone_status status = cone_solver_run(made, source, &inputs, sink, failure);
      cone_solver_get_report(made, &m_Report, nullptr);
      m_Report.history = nullptr;
      return status;
    });
  }

private:
  using Base::Change;
  using Base::m_Settings;

  bool HasStart() const {
    const auto *voxels = this->GetInput()->GetBufferPointer();
    return m_Settings.start == CONE_START_GIVEN ||
           std::any_of(voxels, voxels + this->GetInput()->GetBufferedRegion().GetNumberOfPixels(),
                       [](auto voxel) { return voxel != 0; });
  }

  std::optional<cone_image> OptionalView(const TVolume *image, const char *name) const {
    if (image && !this->HoldsRequest(*image)) {
      itkExceptionMacro(<< "the image of " << name << " does not hold all of its pixels");
    }
    return image ? this->ViewOf(*image) : std::nullopt;
  }

  static cone_status Passed(void *user, const cone_pass *pass, int32_t *, cone_error *error) {
    auto *self = static_cast<Self *>(user);
    const bool ends = self->Announce([=] {
      self->m_Passes.push_back(*pass);
      self->InvokeEvent(itk::IterationEvent());
    });
    return ends ? cone_error_set(error, CONE_CANCELLED, "the update was aborted") : CONE_OK;
  }

  std::vector<cone_pass> m_Passes;
  cone_solver_report m_Report{};
};

template <typename TVolume = itk::Image<float, 3>, typename TProjections = TVolume>
using SARTImageFilter = SolverImageFilter<CONE_ALGORITHM_SART, TVolume, TProjections>;

template <typename TVolume = itk::Image<float, 3>, typename TProjections = TVolume>
using SIRTImageFilter = SolverImageFilter<CONE_ALGORITHM_SIRT, TVolume, TProjections>;

template <typename TVolume = itk::Image<float, 3>, typename TProjections = TVolume>
using ConjugateGradientImageFilter = SolverImageFilter<CONE_ALGORITHM_CG, TVolume, TProjections>;

template <typename TVolume = itk::Image<float, 3>, typename TProjections = TVolume>
using TVImageFilter = SolverImageFilter<CONE_ALGORITHM_TV, TVolume, TProjections>;

} // namespace conebeam

#endif
