/* FDK as an ITK filter, used as rtk::FDKConeBeamReconstructionFilter is. C++17, header-only.
 *
 * Input 0 is a volume, to which the reconstruction is added, in 1/mm; input 1 is the stack of
 * projections. Lengths are in millimetres. As in RTK, the filter runs in place by default, so its
 * output takes over the memory of input 0. It computes the requested region only. One thread may
 * use a filter at a time, and events fire on that thread. A failure is an itk::ExceptionObject, and
 * an abort is an itk::ProcessAborted.
 */
#ifndef CONEBEAM_ITK_FDK_IMAGE_FILTER_H
#define CONEBEAM_ITK_FDK_IMAGE_FILTER_H

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <itkImage.h>
#include <itkImageAlgorithm.h>
#include <itkInPlaceImageFilter.h>

#include "conebeam/check.h"
#include "conebeam/fdk.h"
#include "conebeam/itk/findings.h"
#include "conebeam/itk/geometry.h"
#include "conebeam/units.h"

namespace conebeam {

template <typename TVolume = itk::Image<float, 3>, typename TProjections = TVolume>
class FDKImageFilter : public itk::InPlaceImageFilter<TVolume> {
public:
  ITK_DISALLOW_COPY_AND_MOVE(FDKImageFilter);
  using Self = FDKImageFilter;
  using Superclass = itk::InPlaceImageFilter<TVolume>;
  using Pointer = itk::SmartPointer<Self>;
  using ConstPointer = itk::SmartPointer<const Self>;

  static_assert(TVolume::ImageDimension == 3 && TProjections::ImageDimension == 3);
  static_assert(std::is_floating_point_v<typename TVolume::PixelType>);
  static_assert(std::is_arithmetic_v<typename TProjections::PixelType>);

  /* Where the filter runs is fixed for its life. By default: the best GPU, or else the CPU. */
  static Pointer New(cone_hardware hardware = CONE_HARDWARE_AUTO,
                     int32_t device = CONE_DEVICE_AUTO) {
    Pointer filter = new Self(hardware, device);
    filter->UnRegister();
    return filter;
  }

  /* A filter on this CUDA device. Update() fails if it cannot run there. */
  static Pointer New(int32_t device) { return New(CONE_HARDWARE_CUDA, device); }

  itk::LightObject::Pointer CreateAnother() const override {
    return New(m_Hardware, m_Device).GetPointer();
  }

  const char *GetNameOfClass() const override { return "FDKImageFilter"; }

  using Superclass::SetInput;

  /* SetInput(1, projections) does the same if the two images are of one type. */
  void SetProjections(const TProjections *projections) {
    this->SetNthInput(1, const_cast<TProjections *>(projections));
  }

  const TProjections *GetProjections() const {
    return dynamic_cast<const TProjections *>(this->itk::ProcessObject::GetInput(1));
  }

  itkSetConstObjectMacro(Geometry, Geometry);
  itkGetConstObjectMacro(Geometry, Geometry);

  /* Takes an rtk::ThreeDCircularProjectionGeometry, by a plain or a smart pointer. As in RTK, later
   * changes to it count. Only the caller needs RTK's headers. */
  template <typename TPointer,
            typename = decltype(std::declval<const TPointer &>()->GetGantryAngles())>
  void SetGeometry(const TPointer &rtk) {
    SetGeometry(rtk ? Geometry::Follow(&*rtk) : Geometry::Pointer());
  }

  /* Everything that the C API offers. `hardware`, `device` and `progress` are the filter's own and
   * are ignored. What the settings point to must outlive each Update(). */
  void SetSettings(const cone_fdk_settings &settings) {
    m_Settings = settings;
    this->Modified();
  }

  itkGetConstReferenceMacro(Settings, cone_fdk_settings);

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

  /* Makes Update() fail at a warning about the scan. Off by default. */
  itkSetMacro(Strict, bool);
  itkGetConstMacro(Strict, bool);
  itkBooleanMacro(Strict);

  /* What was said since the filter or its inputs last changed, also by an update that failed. Each
   * warning also goes to the settings' logger, or without one to ITK's output window. */
  const std::vector<Finding> &GetFindings() const { return m_Log.GetFindings(); }

  /* Where the last region was computed, and how long it took. */
  itkGetConstReferenceMacro(Report, cone_fdk_report);

  itk::ModifiedTimeType GetMTime() const override {
    return std::max(Superclass::GetMTime(), m_Geometry ? m_Geometry->GetMTime() : 0);
  }

protected:
  FDKImageFilter(cone_hardware hardware, int32_t device) : m_Hardware(hardware), m_Device(device) {
    this->SetNumberOfRequiredInputs(2);
    cone_fdk_default_settings(&m_Settings);
  }

  ~FDKImageFilter() override = default;

  /* The two inputs are not meant to occupy the same space. */
  void VerifyInputInformation() const override {}

  void GenerateOutputInformation() override {
    Superclass::GenerateOutputInformation();
    m_Log.Clear();
    m_IsChecked = false;
  }

  void GenerateInputRequestedRegion() override {
    if (!m_Geometry || !GetProjections()) {
      itkExceptionMacro(<< "the geometry and the projections must both be set");
    }
    const_cast<TVolume *>(this->GetInput())
        ->SetRequestedRegion(this->GetOutput()->GetRequestedRegion());
    const_cast<TProjections *>(GetProjections())->SetRequestedRegionToLargestPossibleRegion();
  }

  void GenerateData() override {
    const FilterHandle filter = CreateFilter();
    TVolume *volume = this->GetOutput();
    const auto region = volume->GetRequestedRegion();
    this->AllocateOutputs();
    if (volume->GetBufferPointer() != this->GetInput()->GetBufferPointer()) {
      itk::ImageAlgorithm::Copy(this->GetInput(), volume, region, region);
    }
    try {
      Run(filter.get());
    } catch (...) {
      this->ReleaseInputs(); /* In place, input 0 now holds part of a reconstruction. */
      throw;
    }
  }

  void PrintSelf(std::ostream &stream, itk::Indent indent) const override {
    Superclass::PrintSelf(stream, indent);
    stream << indent << "Hardware: " << m_Hardware << '\n';
    stream << indent << "Device: " << m_Device << '\n';
    stream << indent << "Strict: " << m_Strict << '\n';
  }

private:
  using FilterHandle = std::unique_ptr<cone_fdk, decltype(&cone_fdk_destroy)>;

  static constexpr bool ReadsCounts = std::is_same_v<typename TProjections::PixelType, uint16_t>;
  using SourcePixel = std::conditional_t<ReadsCounts, uint16_t, float>;

  template <typename TValue> void Change(TValue &setting, TValue value) {
    if (setting != value) {
      setting = value;
      this->Modified();
    }
  }

  /* Fills a cone_detector or a cone_grid with the first axes of an image's requested region. */
  template <typename TLattice, typename TImage> static TLattice Describe(const TImage &image) {
    constexpr unsigned axes = std::extent_v<decltype(TLattice::size)>;
    const auto &region = image.GetRequestedRegion();
    itk::Point<double, 3> origin;
    image.TransformIndexToPhysicalPoint(region.GetIndex(), origin);
    TLattice lattice;
    for (unsigned row = 0; row < axes; ++row) {
      lattice.size[row] = static_cast<int64_t>(region.GetSize(row));
      lattice.spacing[row] = image.GetSpacing()[row];
      lattice.origin[row] = origin[row];
      for (unsigned column = 0; column < axes; ++column) {
        lattice.direction[row * axes + column] = image.GetDirection()(row, column);
      }
    }
    return lattice;
  }

  /* Calls visit(first pixel, length) for each row of `part` of the image's requested region. */
  template <typename TImage, typename TVisit>
  static void ForEachRow(TImage &image, const cone_region &part, TVisit visit) {
    using Offset = typename TImage::OffsetType;
    for (int64_t slice = part.first[2]; slice < part.first[2] + part.size[2]; ++slice) {
      for (int64_t row = part.first[1]; row < part.first[1] + part.size[1]; ++row) {
        const auto index =
            image.GetRequestedRegion().GetIndex() + Offset{{part.first[0], row, slice}};
        visit(&image.GetPixel(index), part.size[0]);
      }
    }
  }

  static cone_status Read(void *user, const cone_region *part, void *pixels, cone_error *) {
    auto *next = static_cast<SourcePixel *>(pixels);
    ForEachRow(*static_cast<const TProjections *>(user), *part,
               [&next](const auto *row, int64_t length) { next = std::copy_n(row, length, next); });
    return CONE_OK;
  }

  static cone_status Add(void *user, const cone_region *part, const float *voxels, cone_error *) {
    ForEachRow(*static_cast<TVolume *>(user), *part, [&voxels](auto *row, int64_t length) {
      std::transform(row, row + length, voxels, row, std::plus<>());
      voxels += length;
    });
    return CONE_OK;
  }

  /* An observer's exception cannot pass through C: it cancels the run and is thrown again after. */
  static int Progress(void *user, double fraction) {
    auto *self = static_cast<Self *>(user);
    try {
      self->UpdateProgress(static_cast<float>(fraction));
    } catch (...) {
      self->m_ObserverFailure = std::current_exception();
      return 1;
    }
    return self->GetAbortGenerateData();
  }

  void VerifyInputData(int64_t views) const {
    const TVolume *volume = this->GetInput();
    const auto &stack = GetProjections()->GetRequestedRegion();
    if (!volume->GetBufferPointer() ||
        !volume->GetBufferedRegion().IsInside(volume->GetRequestedRegion())) {
      itkExceptionMacro(<< "input 0 holds no voxels. An update in place takes them: set a new "
                           "volume for each update, or call InPlaceOff() before the first");
    }
    if (!GetProjections()->GetBufferPointer() ||
        !GetProjections()->GetBufferedRegion().IsInside(stack)) {
      itkExceptionMacro(<< "input 1 does not hold all of the projections");
    }
    if (static_cast<int64_t>(stack.GetSize(2)) != views) {
      itkExceptionMacro(<< "there are " << stack.GetSize(2) << " projections, but the geometry has "
                        << views << " views");
    }
  }

  static constexpr std::optional<cone_pixel_type> TypeOfProjections() {
    using Pixel = typename TProjections::PixelType;
    constexpr std::pair<bool, cone_pixel_type> types[] = {
        {std::is_same_v<Pixel, float>, CONE_FLOAT32},
        {std::is_same_v<Pixel, double>, CONE_FLOAT64},
        {std::is_same_v<Pixel, uint8_t>, CONE_UINT8},
        {std::is_same_v<Pixel, uint16_t>, CONE_UINT16},
        {std::is_same_v<Pixel, int16_t>, CONE_INT16},
        {std::is_same_v<Pixel, uint32_t>, CONE_UINT32},
        {std::is_same_v<Pixel, int32_t>, CONE_INT32}};
    for (const auto &[matches, type] : types) {
      if (matches) {
        return type;
      }
    }
    return std::nullopt;
  }

  /* Of a cone_source the library could check only the type. */
  void CheckLineIntegrals(const cone_logger &logger) const {
    if (constexpr auto type = TypeOfProjections(); type) {
      const auto size = GetProjections()->GetBufferedRegion().GetSize();
      const cone_image image =
          cone_image_packed(const_cast<TProjections *>(GetProjections())->GetBufferPointer(), *type,
                            static_cast<int64_t>(size[0]), static_cast<int64_t>(size[1]),
                            static_cast<int64_t>(size[2]));
      cone_check_line_integrals(&image, &logger);
    }
  }

  FilterHandle CreateFilter() {
    const Geometry::Handle geometry = m_Geometry->GetHandle();
    VerifyInputData(cone_geometry_view_count(geometry.get()));
    const auto detector = Describe<cone_detector>(*GetProjections());
    const auto grid = Describe<cone_grid>(*this->GetOutput());
    cone_fdk_settings settings = m_Settings;
    settings.hardware = m_Hardware;
    settings.device = m_Device;
    settings.progress = {this, Progress};
    settings.logger = m_Log.MakeLogger(*this, m_Settings.logger);
    cone_corrections none;
    if (!settings.corrections) {
      CheckLineIntegrals(settings.logger);
      cone_default_corrections(&none);
      settings.corrections = &none;
    }
    cone_fdk *filter = nullptr;
    cone_error error;
    if (cone_fdk_create(geometry.get(), &detector, &grid, &settings, &filter, &error) != CONE_OK) {
      itkExceptionMacro(<< error.message);
    }
    FilterHandle handle(filter, cone_fdk_destroy);
    if (m_CheckScan && !m_IsChecked) {
      Check(*geometry, detector, settings);
    }
    m_Log.Verify(m_Strict);
    return handle;
  }

  void Check(const cone_geometry &geometry, const cone_detector &detector,
             cone_fdk_settings settings) {
    settings.progress.update = [](void *user, double) -> int {
      return static_cast<Self *>(user)->GetAbortGenerateData();
    };
    const cone_source source = MakeSource();
    cone_error error;
    Verify(cone_check_scan(&geometry, &detector, &source, &settings, nullptr, &error), error);
    m_IsChecked = true;
  }

  void Verify(cone_status status, const cone_error &error) const {
    if (status == CONE_CANCELLED) {
      throw itk::ProcessAborted(__FILE__, __LINE__);
    }
    if (status != CONE_OK) {
      itkExceptionMacro(<< error.message);
    }
  }

  cone_source MakeSource() const {
    cone_source source{};
    source.struct_size = sizeof source;
    source.user = const_cast<TProjections *>(GetProjections());
    source.type = ReadsCounts ? CONE_UINT16 : CONE_FLOAT32;
    source.read = Read;
    return source;
  }

  void Run(cone_fdk *filter) {
    const cone_source source = MakeSource();
    cone_sink sink{};
    sink.struct_size = sizeof sink;
    sink.user = this->GetOutput();
    sink.write = Add;

    m_ObserverFailure = nullptr;
    cone_error error;
    const cone_status status = cone_fdk_run(filter, &source, &sink, &error);
    cone_fdk_get_report(filter, &m_Report, nullptr);
    if (m_ObserverFailure) {
      std::rethrow_exception(m_ObserverFailure);
    }
    Verify(status, error);
    m_Log.Verify(m_Strict);
  }

  const cone_hardware m_Hardware;
  const int32_t m_Device;
  Geometry::ConstPointer m_Geometry;
  cone_fdk_settings m_Settings{};
  cone_fdk_report m_Report{};
  bool m_CheckScan = false;
  bool m_IsChecked = false; /* since the last change; one check serves all regions */
  bool m_Strict = false;
  FindingLog m_Log;
  std::exception_ptr m_ObserverFailure;
};

} // namespace conebeam

#endif
