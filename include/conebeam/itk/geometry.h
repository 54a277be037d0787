/* The geometry of a scan as an ITK object, for conebeam::FDKImageFilter. C++17.
 *
 * Lengths are in millimetres, and angles in degrees unless a name says radians, as in RTK. The
 * object owns its views. Any number of filters may read it while no thread changes it. A failure is
 * an itk::ExceptionObject; the values of views are checked when a filter is updated.
 */
#ifndef CONEBEAM_ITK_GEOMETRY_H
#define CONEBEAM_ITK_GEOMETRY_H

#include <algorithm>
#include <cfloat>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <itkMath.h>
#include <itkObject.h>
#include <itkObjectFactory.h>

#include "conebeam/geometry.h"

namespace conebeam {

class Geometry : public itk::Object {
public:
  ITK_DISALLOW_COPY_AND_MOVE(Geometry);
  using Self = Geometry;
  using Superclass = itk::Object;
  using Pointer = itk::SmartPointer<Self>;
  using ConstPointer = itk::SmartPointer<const Self>;
  using Handle = std::shared_ptr<const cone_geometry>;

  itkNewMacro(Self);

  const char *GetNameOfClass() const override { return "Geometry"; }

  /* Takes the arguments of RTK's function of the same name, in the same order. */
  void AddProjection(double sourceToIsocentre, double sourceToDetector, double gantryAngle,
                     double projectionOffsetX = 0, double projectionOffsetY = 0,
                     double outOfPlaneAngle = 0, double inPlaneAngle = 0, double sourceOffsetX = 0,
                     double sourceOffsetY = 0) {
    constexpr double degree = itk::Math::pi_over_180;
    AddView({sourceToIsocentre,
             sourceToDetector,
             gantryAngle * degree,
             outOfPlaneAngle * degree,
             inPlaneAngle * degree,
             {sourceOffsetX, sourceOffsetY},
             {projectionOffsetX, projectionOffsetY}});
  }

  /* Adds a view in the C API's form, whose angles are in radians. */
  void AddView(const cone_view_parameters &view,
               const cone_collimation &jaws = {DBL_MAX, DBL_MAX, DBL_MAX, DBL_MAX}) {
    if (m_Adopted || m_Followed) {
      itkExceptionMacro(<< "views cannot be added to a geometry that is adopted or follows RTK's");
    }
    m_Views.push_back(view);
    m_Jaws.push_back(jaws);
    this->Modified();
  }

  /* As in RTK: 0, the default, is a flat detector. */
  void SetRadiusCylindricalDetector(double radius) {
    if (m_Adopted || m_Followed) {
      itkExceptionMacro(<< "a geometry that is adopted or follows RTK's has its own radius");
    }
    m_Radius = radius;
    this->Modified();
  }

  /* A copy of an rtk::ThreeDCircularProjectionGeometry. Only its caller needs RTK's headers. */
  template <typename TRTKGeometry> static Pointer FromRTK(const TRTKGeometry &rtk) {
    Pointer geometry = New();
    geometry->SetRadiusCylindricalDetector(rtk.GetRadiusCylindricalDetector());
    for (size_t view = 0; view < rtk.GetGantryAngles().size(); ++view) {
      geometry->AddView(
          Facing({rtk.GetSourceToIsocenterDistances()[view],
                  rtk.GetSourceToDetectorDistances()[view],
                  rtk.GetGantryAngles()[view],
                  rtk.GetOutOfPlaneAngles()[view],
                  rtk.GetInPlaneAngles()[view],
                  {rtk.GetSourceOffsetsX()[view], rtk.GetSourceOffsetsY()[view]},
                  {rtk.GetProjectionOffsetsX()[view], rtk.GetProjectionOffsetsY()[view]}}),
          {rtk.GetCollimationUInf()[view], rtk.GetCollimationUSup()[view],
           rtk.GetCollimationVInf()[view], rtk.GetCollimationVSup()[view]});
    }
    return geometry;
  }

  /* Keeps a reference to one, and has the views that it has at any time. */
  template <typename TRTKGeometry> static Pointer Follow(const TRTKGeometry *rtk) {
    Pointer geometry = New();
    geometry->m_Followed = rtk;
    geometry->m_CopyFollowed = [rtk] { return FromRTK(*rtk)->GetHandle(); };
    return geometry;
  }

  itk::ModifiedTimeType GetMTime() const override {
    return std::max(Superclass::GetMTime(), m_Followed ? m_Followed->GetMTime() : 0);
  }

  /* Takes over a geometry that the C API made, such as one from vectors or matrices. */
  static Pointer Adopt(cone_geometry *made) {
    const Handle handle(made, cone_geometry_destroy);
    Pointer geometry = New();
    geometry->m_Adopted = handle;
    return geometry;
  }

  /* The views as they are now, for the C API. */
  Handle GetHandle() const {
    if (m_Adopted) {
      return m_Adopted;
    }
    if (m_Followed) {
      return m_CopyFollowed();
    }
    cone_geometry *made = nullptr;
    cone_error error;
    if (cone_geometry_from_parameters(m_Views.data(), m_Jaws.data(),
                                      static_cast<int64_t>(m_Views.size()), &made,
                                      &error) != CONE_OK) {
      itkExceptionMacro(<< error.message);
    }
    const Handle flat(made, cone_geometry_destroy);
    if (cone_geometry_cylindrical(flat.get(), m_Radius, &made, &error) != CONE_OK) {
      itkExceptionMacro(<< error.message);
    }
    return Handle(made, cone_geometry_destroy);
  }

protected:
  Geometry() = default;
  ~Geometry() override = default;

private:
  /* From the matrix of a mirrored detector, RTK makes a detector behind the source. The same rays
   * meet the one in front of it, turned by half a turn. */
  static cone_view_parameters Facing(cone_view_parameters view) {
    if (view.source_to_isocentre * view.source_to_detector < 0) {
      view.source_to_detector = -view.source_to_detector;
      view.in_plane_angle += itk::Math::pi;
      for (int axis = 0; axis < 2; ++axis) {
        view.projection_offset[axis] -= 2 * view.source_offset[axis];
        view.source_offset[axis] = -view.source_offset[axis];
      }
    }
    return view;
  }

  std::vector<cone_view_parameters> m_Views;
  std::vector<cone_collimation> m_Jaws;
  double m_Radius = 0;
  Handle m_Adopted;
  itk::Object::ConstPointer m_Followed;
  std::function<Handle()> m_CopyFollowed;
};

} // namespace conebeam

#endif
