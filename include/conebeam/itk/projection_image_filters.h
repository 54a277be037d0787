/* The projector as two ITK filters, used as RTK's forward and back projection filters are. C++17,
 * header-only.
 *
 * Each adds its result to input 0. Lengths are in millimetres. image_filter_base.h has the calls
 * and the rules that all of conebeam's filters share; of the settings, `operators` is ignored too.
 */
#ifndef CONEBEAM_ITK_PROJECTION_IMAGE_FILTERS_H
#define CONEBEAM_ITK_PROJECTION_IMAGE_FILTERS_H

#include <memory>
#include <numeric>
#include <vector>

#include "conebeam/itk/image_filter_base.h"
#include "conebeam/projector.h"

namespace conebeam {

/* A projector with one operator, for one update of a filter. */
class OneOperator {
public:
  explicit OneOperator(cone_operator operation) : m_Operation(operation) {}

  cone_status Create(const cone_geometry *geometry, const cone_detector &detector,
                     const cone_grid &grid, cone_projector_settings settings, cone_error *error) {
    settings.operators = CONE_OPERATOR_BIT(m_Operation);
    cone_projector *made = nullptr;
    const cone_status status =
        cone_projector_create(geometry, &detector, &grid, &settings, &made, error);
    m_Projector.reset(made);
    return status;
  }

  cone_status Run(const cone_subset *subset, const cone_source *source, const cone_sink *sink,
                  cone_projector_report *report, cone_error *error) const {
    const cone_status status =
        cone_projector_run(m_Projector.get(), m_Operation, subset, source, sink, error);
    cone_projector_get_report(m_Projector.get(), m_Operation, report, nullptr);
    return status;
  }

private:
  cone_operator m_Operation;
  std::unique_ptr<cone_projector, void (*)(cone_projector *)> m_Projector{nullptr,
                                                                          cone_projector_destroy};
};

/* Joseph's method. Input 0 is a stack of projections, and input 1 the volume in 1/mm. The filter
 * computes the views that the requested region touches. */
template <typename TProjections = itk::Image<float, 3>, typename TVolume = TProjections>
class ForwardProjectionImageFilter
    : public ImageFilterBase<ForwardProjectionImageFilter<TProjections, TVolume>, TProjections,
                             TVolume, cone_projector_settings> {
public:
  ITK_DISALLOW_COPY_AND_MOVE(ForwardProjectionImageFilter);
  using Self = ForwardProjectionImageFilter;
  using Superclass = ImageFilterBase<Self, TProjections, TVolume, cone_projector_settings>;
  using Pointer = itk::SmartPointer<Self>;
  using ConstPointer = itk::SmartPointer<const Self>;

  const char *GetNameOfClass() const override { return "ForwardProjectionImageFilter"; }

  /* SetInput(1, volume) does the same if the two images are of one type. */
  void SetVolume(const TVolume *volume) { this->SetSourceImage(volume); }

  const TVolume *GetVolume() const { return this->GetSourceImage(); }

  itkGetConstReferenceMacro(Report, cone_projector_report);

protected:
  friend Superclass;

  ForwardProjectionImageFilter(cone_hardware hardware, int32_t device)
      : Superclass(hardware, device, "the volume") {
    cone_projector_default_settings(&this->m_Settings);
  }

  ~ForwardProjectionImageFilter() override = default;

  void EnlargeOutputRequestedRegion(itk::DataObject *) override {
    TProjections *stack = this->GetOutput();
    auto views = stack->GetLargestPossibleRegion();
    views.SetIndex(2, stack->GetRequestedRegion().GetIndex(2));
    views.SetSize(2, stack->GetRequestedRegion().GetSize(2));
    stack->SetRequestedRegion(views);
  }

  void GenerateData() override {
    const TProjections *stack = this->GetOutput();
    const auto &whole = stack->GetLargestPossibleRegion();
    const Geometry::Handle geometry = this->GetCheckedGeometry(whole.GetSize(2));
    std::vector<int64_t> views(stack->GetRequestedRegion().GetSize(2));
    std::iota(views.begin(), views.end(),
              stack->GetRequestedRegion().GetIndex(2) - whole.GetIndex(2));
    const cone_subset subset = {views.data(), static_cast<int64_t>(views.size())};

    OneOperator forward(CONE_OPERATOR_FORWARD);
    cone_error error;
    this->Verify(forward.Create(geometry.get(),
                                this->template Describe<cone_detector>(*stack, whole),
                                this->template Describe<cone_grid>(*GetVolume()),
                                this->MakeSettings(), &error),
                 error);
    this->Produce(false,
                  [&](const cone_source *source, const cone_sink *sink, cone_error *failure) {
                    return forward.Run(&subset, source, sink, &m_Report, failure);
                  });
  }

private:
  cone_projector_report m_Report{};
};

/* Input 0 is a volume, and input 1 the stack of projections. The filter computes the requested
 * region only. */
template <typename TVolume = itk::Image<float, 3>, typename TProjections = TVolume>
class BackProjectionImageFilter
    : public ProjectionsToVolumeFilter<BackProjectionImageFilter<TVolume, TProjections>, TVolume,
                                       TProjections, cone_projector_settings> {
public:
  ITK_DISALLOW_COPY_AND_MOVE(BackProjectionImageFilter);
  using Self = BackProjectionImageFilter;
  using Superclass =
      ProjectionsToVolumeFilter<Self, TVolume, TProjections, cone_projector_settings>;
  using Pointer = itk::SmartPointer<Self>;
  using ConstPointer = itk::SmartPointer<const Self>;

  const char *GetNameOfClass() const override { return "BackProjectionImageFilter"; }

  /* By default CONE_OPERATOR_VOXEL_UNWEIGHTED, as in RTK's filter of this name. RTK's
   * JosephBackProjectionImageFilter is CONE_OPERATOR_TRANSPOSE. */
  void SetOperator(cone_operator operation) {
    if (operation <= CONE_OPERATOR_FORWARD || operation >= CONE_OPERATOR_COUNT) {
      itkExceptionMacro(<< "operator " << operation << " is no backprojection");
    }
    this->Change(m_Operator, operation);
  }

  itkGetConstMacro(Operator, cone_operator);

  itkGetConstReferenceMacro(Report, cone_projector_report);

protected:
  friend ImageFilterBase<Self, TVolume, TProjections, cone_projector_settings>;

  BackProjectionImageFilter(cone_hardware hardware, int32_t device) : Superclass(hardware, device) {
    cone_projector_default_settings(&this->m_Settings);
  }

  ~BackProjectionImageFilter() override = default;

  /* A projector refuses a grid that no ray meets. If the whole volume is not one, the region is
   * merely out of the beam, and keeps its values. */
  void GenerateData() override {
    const auto job = this->DescribeJob();
    cone_projector_settings settings = this->MakeSettings();
    settings.operators = CONE_OPERATOR_BIT(m_Operator);
    const TVolume *volume = this->GetOutput();
    const auto whole =
        this->template Describe<cone_grid>(*volume, volume->GetLargestPossibleRegion());
    OneOperator back(m_Operator);
    cone_error error;
    const cone_status status =
        back.Create(job.geometry.get(), job.detector, job.grid, settings, &error);
    const bool is_unseen = status == CONE_INVALID_ARGUMENT &&
                           cone_projector_plan(job.geometry.get(), &job.detector, &whole, &settings,
                                               m_Operator, &m_Report, nullptr) == CONE_OK;
    this->Verify(is_unseen ? CONE_OK : status, error);
    this->Produce(
        false, [&](const cone_source *source, const cone_sink *sink, cone_error *failure) {
          return is_unseen ? CONE_OK : back.Run(nullptr, source, sink, &m_Report, failure);
        });
  }

private:
  cone_operator m_Operator = CONE_OPERATOR_VOXEL_UNWEIGHTED;
  cone_projector_report m_Report{};
};

} // namespace conebeam

#endif
