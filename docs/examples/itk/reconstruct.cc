// Reconstructs a stack of 180 views into a MetaImage file, a few slices at a time.
//
// usage: reconstruct PROJECTIONS.mha VOLUME.mha
#include <cstdlib>
#include <iostream>

#include <conebeam/itk/fdk_image_filter.h>
#include <itkImageFileReader.h>
#include <itkImageFileWriter.h>
#include <itkMetaImageIOFactory.h>

using Image = itk::Image<float, 3>;

int main(int argc, char **argv) {
  if (argc != 3) {
    std::cerr << "usage: reconstruct PROJECTIONS.mha VOLUME.mha\n";
    return EXIT_FAILURE;
  }
  itk::MetaImageIOFactory::RegisterOneFactory();

  auto geometry = conebeam::Geometry::New();
  for (int view = 0; view < 180; ++view) {
    geometry->AddProjection(200, 400, 2.0 * view);
  }

  auto reader = itk::ImageFileReader<Image>::New();
  reader->SetFileName(argv[1]);

  auto zeros = Image::New();
  zeros->SetRegions(Image::SizeType::Filled(64));
  zeros->SetOrigin(itk::MakePoint(-31.5, -31.5, -31.5));
  zeros->Allocate(true);

  auto fdk = conebeam::FDKImageFilter<Image>::New(); // New(1) would insist on CUDA device 1
  fdk->SetInput(0, zeros);
  fdk->SetInput(1, reader->GetOutput());
  fdk->SetGeometry(geometry);
  fdk->SetHannCutFrequency(0.8);

  auto writer = itk::ImageFileWriter<Image>::New();
  writer->SetInput(fdk->GetOutput());
  writer->SetFileName(argv[2]);
  writer->SetNumberOfStreamDivisions(4);
  try {
    writer->Update();
  } catch (const itk::ExceptionObject &error) {
    std::cerr << error.GetDescription() << '\n';
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
