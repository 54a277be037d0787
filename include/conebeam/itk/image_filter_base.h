/* What conebeam's ITK filters have in common. C++17, header-only.
 *
 * Input 0 gives the output its place and its first values. As in RTK, a filter runs in place by
 * default, so its output takes over the memory of input 0. Input 1 is read whole. One thread may
 * use a filter at a time, and events fire on that thread. A failure is an itk::ExceptionObject, and
 * an abort is an itk::ProcessAborted.
 */
#ifndef CONEBEAM_ITK_IMAGE_FILTER_BASE_H
#define CONEBEAM_ITK_IMAGE_FILTER_BASE_H

#include <algorithm>
#include <exception>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <itkImage.h>
#include <itkImageAlgorithm.h>
#include <itkInPlaceImageFilter.h>

#include "conebeam/device.h"
#include "conebeam/itk/findings.h"
#include "conebeam/itk/geometry.h"
#include "conebeam/settings.h"
#include "conebeam/stream.h"
#include "conebeam/units.h"

namespace conebeam {

/* TSelf is the filter, TSource the image of input 1, and TSettings the C API's struct. */
template <typename TSelf, typename TOutput, typename TSource, typename TSettings>
class ImageFilterBase : public itk::InPlaceImageFilter<TOutput> {
public:
  ITK_DISALLOW_COPY_AND_MOVE(ImageFilterBase);
  using Superclass = itk::InPlaceImageFilter<TOutput>;

  static_assert(TOutput::ImageDimension == 3 && TSource::ImageDimension == 3);
  static_assert(std::is_floating_point_v<typename TOutput::PixelType>);
  static_assert(std::is_arithmetic_v<typename TSource::PixelType>);

  /* Where the filter runs is fixed for its life. By default: the best GPU, or else the CPU. */
  static itk::SmartPointer<TSelf> New(cone_hardware hardware = CONE_HARDWARE_AUTO,
                                      int32_t device = CONE_DEVICE_AUTO) {
    itk::SmartPointer<TSelf> filter = new TSelf(hardware, device);
    filter->UnRegister();
    return filter;
  }

  /* A filter on this CUDA device. Update() fails if it cannot run there. */
  static itk::SmartPointer<TSelf> New(int32_t device) { return New(CONE_HARDWARE_CUDA, device); }

  itk::LightObject::Pointer CreateAnother() const override {
    return New(m_Hardware, m_Device).GetPointer();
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
  void SetSettings(const TSettings &settings) {
    m_Settings = settings;
    this->Modified();
  }

  itkGetConstReferenceMacro(Settings, TSettings);

  /* Makes Update() fail at a warning about the scan. Off by default. */
  itkSetMacro(Strict, bool);
  itkGetConstMacro(Strict, bool);
  itkBooleanMacro(Strict);

  /* What was said since the filter or its inputs last changed, also by an update that failed. Each
   * warning also goes to the settings' logger, or without one to ITK's output window. */
  const std::vector<Finding> &GetFindings() const { return m_Log.GetFindings(); }

  itk::ModifiedTimeType GetMTime() const override {
    return std::max(Superclass::GetMTime(), m_Geometry ? m_Geometry->GetMTime() : 0);
  }

protected:
  /* `sourceName` is what messages call input 1. */
  /* NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): a class may lie in between */
  ImageFilterBase(cone_hardware hardware, int32_t device, const char *sourceName)
      : m_Hardware(hardware), m_Device(device), m_SourceName(sourceName) {
    this->SetNumberOfRequiredInputs(2);
  }

  ~ImageFilterBase() override = default;

  void SetSourceImage(const TSource *image) { this->SetNthInput(1, const_cast<TSource *>(image)); }

  const TSource *GetSourceImage() const {
    return dynamic_cast<const TSource *>(this->itk::ProcessObject::GetInput(1));
  }

  /* The inputs are not meant to occupy the same space. */
  void VerifyInputInformation() const override {}

  void GenerateOutputInformation() override {
    Superclass::GenerateOutputInformation();
    m_Log.Clear();
  }

  void GenerateInputRequestedRegion() override {
    if (!m_Geometry || !GetSourceImage()) {
      itkExceptionMacro(<< "the geometry and " << m_SourceName << " must both be set");
    }
    for (const auto &input : this->GetInputs()) {
      if (input) {
        input->SetRequestedRegionToLargestPossibleRegion();
      }
    }
    const_cast<TOutput *>(this->GetInput())
        ->SetRequestedRegion(this->GetOutput()->GetRequestedRegion());
  }

  void PrintSelf(std::ostream &stream, itk::Indent indent) const override {
    Superclass::PrintSelf(stream, indent);
    stream << indent << "Hardware: " << m_Hardware << '\n';
    stream << indent << "Device: " << m_Device << '\n';
    stream << indent << "Strict: " << m_Strict << '\n';
  }

  template <typename TValue> void Change(TValue &setting, TValue value) {
    if (setting != value) {
      setting = value;
      this->Modified();
    }
  }

  /* Checks that both inputs hold their pixels, and that the geometry has `views` views. */
  Geometry::Handle GetCheckedGeometry(itk::SizeValueType views) const {
    const Geometry::Handle geometry = m_Geometry->GetHandle();
    if (!HoldsRequest(*this->GetInput())) {
      itkExceptionMacro(<< "input 0 holds no voxels. An update in place takes them: set a new "
                           "volume for each update, or call InPlaceOff() before the first");
    }
    if (!HoldsRequest(*GetSourceImage())) {
      itkExceptionMacro(<< "input 1 does not hold all of " << m_SourceName);
    }
    if (static_cast<int64_t>(views) != cone_geometry_view_count(geometry.get())) {
      itkExceptionMacro(<< "there are " << views << " projections, but the geometry has "
                        << cone_geometry_view_count(geometry.get()) << " views");
    }
    return geometry;
  }

  template <typename TImage> static bool HoldsRequest(const TImage &image) {
    return image.GetBufferPointer() &&
           image.GetBufferedRegion().IsInside(image.GetRequestedRegion());
  }

  /* The settings with the filter's own device, progress and logger. */
  TSettings MakeSettings() {
    TSettings settings = m_Settings;
    settings.hardware = m_Hardware;
    settings.device = m_Device;
    settings.progress = {this, Progress};
    settings.logger = m_Log.MakeLogger(*this, m_Settings.logger);
    m_ObserverFailure = nullptr;
    return settings;
  }

  /* Of a cone_source the library could check only the type. `none` must outlive the settings. */
  void CheckLineIntegrals(TSettings &settings, cone_corrections &none) const {
    if (settings.corrections) {
      return;
    }
    if (const std::optional<cone_image> image = ViewOf(*GetSourceImage())) {
      cone_check_line_integrals(&*image, &settings.logger);
    }
    cone_default_corrections(&none);
    settings.corrections = &none;
  }

  /* Fills a cone_detector or a cone_grid with the first axes of a region of an image. */
  template <typename TLattice, typename TImage>
  static TLattice Describe(const TImage &image, const typename TImage::RegionType &region) {
    constexpr unsigned axes = std::extent_v<decltype(TLattice::size)>;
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

  template <typename TLattice, typename TImage> static TLattice Describe(const TImage &image) {
    return Describe<TLattice>(image, image.GetRequestedRegion());
  }

  /* The buffer of an image, if the C API has its pixel type. */
  template <typename TImage> static std::optional<cone_image> ViewOf(const TImage &image) {
    using Pixel = typename TImage::PixelType;
    constexpr std::pair<bool, cone_pixel_type> types[] = {
        {std::is_same_v<Pixel, float>, CONE_FLOAT32},
        {std::is_same_v<Pixel, double>, CONE_FLOAT64},
        {std::is_same_v<Pixel, uint8_t>, CONE_UINT8},
        {std::is_same_v<Pixel, uint16_t>, CONE_UINT16},
        {std::is_same_v<Pixel, int16_t>, CONE_INT16},
        {std::is_same_v<Pixel, uint32_t>, CONE_UINT32},
        {std::is_same_v<Pixel, int32_t>, CONE_INT32}};
    const auto size = image.GetBufferedRegion().GetSize();
    for (const auto &[matches, type] : types) {
      if (matches) {
        return cone_image_packed(const_cast<Pixel *>(image.GetBufferPointer()), type,
                                 static_cast<int64_t>(size[0]), static_cast<int64_t>(size[1]),
                                 static_cast<int64_t>(size[2]));
      }
    }
    return std::nullopt;
  }

  cone_source MakeSource() const {
    cone_source source{};
    source.struct_size = sizeof source;
    source.user = const_cast<TSource *>(GetSourceImage());
    source.type = ReadsCounts ? CONE_UINT16 : CONE_FLOAT32;
    source.read = Read;
    return source;
  }

  /* Gives the output the values of input 0, and calls run(source, sink, error), which returns a
   * status. The sink adds to those values, or with `replaces` takes their place. */
  template <typename TRun> void Produce(bool replaces, TRun run) {
    TOutput *output = this->GetOutput();
    const auto region = output->GetRequestedRegion();
    this->AllocateOutputs();
    if (!replaces && output->GetBufferPointer() != this->GetInput()->GetBufferPointer()) {
      itk::ImageAlgorithm::Copy(this->GetInput(), output, region, region);
    }
    const cone_source source = MakeSource();
    cone_sink sink{};
    sink.struct_size = sizeof sink;
    sink.user = output;
    sink.write = replaces ? Write<true> : Write<false>;
    try {
      cone_error error;
      Verify(run(&source, &sink, &error), error);
    } catch (...) {
      this->ReleaseInputs(); /* In place, input 0 now holds part of a result. */
      throw;
    }
  }

  /* Throws for a call of the library that failed, or during which a callback or a warning did. */
  void Verify(cone_status status, const cone_error &error) {
    if (m_ObserverFailure) {
      std::rethrow_exception(std::exchange(m_ObserverFailure, nullptr));
    }
    if (status == CONE_CANCELLED) {
      throw itk::ProcessAborted(__FILE__, __LINE__);
    }
    if (status != CONE_OK) {
      itkExceptionMacro(<< error.message);
    }
    m_Log.Verify(m_Strict);
  }

  /* Calls `notify`, which fires an event, and returns whether the run must end. An observer's
   * exception cannot pass through C, so it is kept for Verify. */
  template <typename TNotify> bool Announce(TNotify notify) {
    try {
      notify();
    } catch (...) {
      m_ObserverFailure = std::current_exception();
    }
    return m_ObserverFailure || this->GetAbortGenerateData();
  }

  TSettings m_Settings{};

private:
  static constexpr bool ReadsCounts = std::is_same_v<typename TSource::PixelType, uint16_t>;
  using SourcePixel = std::conditional_t<ReadsCounts, uint16_t, float>;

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
    ForEachRow(*static_cast<const TSource *>(user), *part,
               [&next](const auto *row, int64_t length) { next = std::copy_n(row, length, next); });
    return CONE_OK;
  }

  template <bool Replaces>
  static cone_status Write(void *user, const cone_region *part, const float *values, cone_error *) {
    ForEachRow(*static_cast<TOutput *>(user), *part, [&values](auto *row, int64_t length) {
      if constexpr (Replaces) {
        std::copy_n(values, length, row);
      } else {
        std::transform(row, row + length, values, row, std::plus<>());
      }
      values += length;
    });
    return CONE_OK;
  }

  static int Progress(void *user, double fraction) {
    auto *self = static_cast<ImageFilterBase *>(user);
    return self->Announce([=] { self->UpdateProgress(static_cast<float>(fraction)); });
  }

  const cone_hardware m_Hardware;
  const int32_t m_Device;
  const char *const m_SourceName;
  Geometry::ConstPointer m_Geometry;
  bool m_Strict = false;
  FindingLog m_Log;
  std::exception_ptr m_ObserverFailure;
};

/* A filter from projections, which are input 1, to a volume. */
template <typename TSelf, typename TVolume, typename TProjections, typename TSettings>
class ProjectionsToVolumeFilter : public ImageFilterBase<TSelf, TVolume, TProjections, TSettings> {
public:
  /* SetInput(1, projections) does the same if the two images are of one type. */
  void SetProjections(const TProjections *projections) { this->SetSourceImage(projections); }

  const TProjections *GetProjections() const { return this->GetSourceImage(); }

protected:
  /* NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): as above */
  ProjectionsToVolumeFilter(cone_hardware hardware, int32_t device)
      : ImageFilterBase<TSelf, TVolume, TProjections, TSettings>(hardware, device,
                                                                 "the projections") {}

  /* What the C API's create functions take. The grid is the output's requested region. */
  struct Job {
    Geometry::Handle geometry;
    cone_detector detector;
    cone_grid grid;
  };

  Job DescribeJob() const {
    return {this->GetCheckedGeometry(GetProjections()->GetRequestedRegion().GetSize(2)),
            this->template Describe<cone_detector>(*GetProjections()),
            this->template Describe<cone_grid>(*this->GetOutput())};
  }
};

} // namespace conebeam

#endif
