// Bad input gets one line that names the cause, the right exit code, and leaves nothing behind.
#include <string>

#include "tests/cli/fixture.h"

namespace conebeam::test {
namespace {

struct BadInput {
  const char *name;
  const char *preparation; // a shell command, in a folder that has g.xml and p.mha
  const char *command;     // "+" stands for a good `conebeam fdk`, whose names later flags replace
  int exit_code;
  const char *cause; // a regular expression
};

constexpr BadInput kBadInputs[] = {
    {"NoCommand", "", "conebeam", 2, "no command"},
    {"UnknownCommand", "", "conebeam fdx", 2, "unknown command 'fdx'"},
    {"NoOutput", "", "conebeam fdk -g g.xml -p . -r p.mha", 2, "--output is missing"},
    {"NoProjections", "", "conebeam fdk -g g.xml -o v.mha", 2, "--path"},
    {"NoGeometry", "", "conebeam fdk -p . -r p.mha -o v.mha", 2, "--geometry"},
    {"StrayWords", "", "+ --size 48 40 44", 2, "stray word"},
    {"ZeroSpacing", "", "+ --spacing 0", 2, "--spacing: '0'"},
    {"MissingGeometry", "", "+ -g none.xml", 1, "none.xml: .*No such file"},
    {"MalformedGeometry", "head -c 900 g.xml >h.xml", "+ -g h.xml", 1, "h.xml: line .*malformed"},
    {"NegativeDistance", "sed 's/>200</>-200</; /<Matrix>/,/<.Matrix>/d' g.xml >h.xml",
     "+ -g h.xml", 1, "h.xml: .*-200"},
    {"EmptyGeometry", ": >h.xml", "+ -g h.xml", 1, "h.xml: the file is empty"},
    {"NoViews", "sed '/<Projection>/,/<.Projection>/d' g.xml >h.xml", "+ -g h.xml", 1,
     "h.xml: it has no views"},
    {"TextForANumber", "sed 's/>200</>far</' g.xml >h.xml", "+ -g h.xml", 1, "h.xml: line .*'far'"},
    {"NanForANumber", "sed 's/>200</>nan</' g.xml >h.xml", "+ -g h.xml", 1, "h.xml: line .*'nan'"},
    {"ZeroDistance", "sed 's/>200</>0</; /<Matrix>/,/<.Matrix>/d' g.xml >h.xml", "+ -g h.xml", 1,
     "h.xml: .*distance is 0"},
    {"NegativeSpacing", "", "+ --spacing -1", 2, "--spacing: '-1'"},
    {"ZeroSize", "", "+ --size 0", 2, "--size: '0'"},
    {"NegativeSize", "", "+ --size -4", 2, "--size: '-4'"},
    {"NegativePitch", "sed 's/^ElementSpacing = /&-/' p.mha >q.mha", "+ -r q.mha", 1,
     "q.mha: its spacing -4"},
    {"NameThatBreaksANrrdHeader", "", "+ -o \"$(printf 'a\\nb.nhdr')\"", 2,
     "name the file 'a.x0ab"},
    {"NameThatBreaksAMetaHeader", "", "+ -o =a.mhd", 2, "name the file '=a.raw"},
    {"MissingFolder", "", "+ -p none", 1, "none: .*No such file"},
    {"NoMatch", "", "+ -r q.mha", 1, "no image's name matches 'q.mha'"},
    {"EmptyImage", ": >q.mha", "+ -r q.mha", 1, "q.mha: the file is empty"},
    {"CutOffImage", "head -c 9000 p.mha >q.mha", "+ -r q.mha", 1, "q.mha: .*cut off"},
    {"HeaderThatClaimsTerabytes", "sed 's/^DimSize.*/DimSize = 30000 30000 9000/' p.mha >q.mha",
     "+ -r q.mha", 1, "q.mha: .*calls for 324000000"},
    {"MismatchedImages", "cp p.mha p2.mha && conebeam phantom -o p3.mha --size 5", "+ -r '^p'", 1,
     "p3.mha: has 5 x 5 pixels"},
    {"ExtraFile", "cp p.mha p2.mha", "+ -r '^p'", 1, "48 views, but g.xml has 24"},
    {"MissingView", "conebeam geometry -n 25 -o h.xml", "+ -g h.xml", 1, "24 views.* h.xml has 25"},
    {"ControlCharactersInAName", "", "+ -g \"$(printf 'a\\n\\033b')\"", 1, "a.x0a.x1bb"},
    {"AxisAtTheDetectorsEdge", "", "+ --neworigin 0", 1, "--neworigin"},
    {"SourceInsideTheVolume", "", "+ --spacing 40", 1, "source"},
    {"HugeVolume", "", "+ --size 70000", 1, "70000"},
    {"SingularDirection", "", "+ --direction 1,0,0,1,0,0,0,0,1", 1, "direction"},
    {"CropOfEverything", "", "+ --lowercrop 0,20 --uppercrop 0,4", 1, "from 24 rows"},
    {"HugeMedian", "", "+ --radius 2000000000,2000000000", 1, "median"},
    {"ScatterOfLineIntegrals", "", "+ --spr 0.1", 1, "--spr .*float32"},
    {"UnknownKernel", "", "+ --kernel none", 1, "none"},
    {"OutputIsTheProjections", "", "+ -o ./p.mha", 1, "p.mha.* input"},
    {"OutputIsALinkToThem", "ln -s p.mha v.mha", "+", 1, "v.mha.* input"},
    {"OutputIsTheModel", "cp p.mha v.mha", "+ --like v.mha", 1, "v.mha.* input"},
    {"OutputInAMissingFolder", "", "+ -o none/v.mha", 1, "none"},
    {"OutputOfNoFormat", "", "+ -o v.xyz", 2, "v.xyz"},
    {"PreviewInAMissingFolder", "", "+ --preview none/v.png", 1, "none/v.png"},
    {"GeometryWithNoCount", "", "conebeam geometry -o h.xml", 2, "--nproj is missing"},
    {"GeometryWithTooManyViews", "", "conebeam geometry -o h.xml -n 1000001", 2, "1000001"},
    {"GeometryWithNoDistance", "", "conebeam geometry -o h.xml -n 4 --sid 0", 2, "--sid: '0'"},
    {"CylindricalDetector", "", "conebeam geometry -o h.xml -n 4 --sdd 0 --rad_cyl 9", 2,
     "cylindrical"},
    {"GeometryOnAFullDisk", "", "trap '' XFSZ; ulimit -f 1; conebeam geometry -o g.xml -n 99", 1,
     "g.xml: cannot be written"},
    {"PhantomOfHalfAnEllipsoid", "", "conebeam phantom -o v.mha --ellipsoid 0,0,0,1", 2, "0,0,0,1"},
    {"CompareWithOneImage", "", "conebeam compare p.mha", 2, "reference"},
    {"CompareOtherSizes", "conebeam phantom -o v.mha --size 5", "conebeam compare v.mha p.mha", 1,
     "5 x 5 x 5 .*32 x 24 x 24"},
};

class Refusal : public Folder, public testing::WithParamInterface<BadInput> {};

TEST_P(Refusal, NamesTheCauseAndChangesNothing) {
  const BadInput &input = GetParam();
  Simulate();
  const std::string inventory = "ls -A; cksum *";
  const std::string before = Run(input.preparation + ("\n" + inventory)).output;
  std::string command = input.command;
  if (command[0] == '+') {
    command.replace(0, 1, "conebeam fdk -g g.xml -p . -r '^p.mha' -o v.mha --size 16");
  }
  const Outcome outcome = Try(command);
  EXPECT_EQ(outcome.exit_code, input.exit_code);
  EXPECT_THAT(outcome.errors, testing::MatchesRegex("conebeam: [^\n]*\n"));
  EXPECT_THAT(outcome.errors, testing::ContainsRegex(input.cause));
  EXPECT_EQ(outcome.output, "");
  EXPECT_EQ(Run(inventory).output, before);
}

INSTANTIATE_TEST_SUITE_P(, Refusal, testing::ValuesIn(kBadInputs),
                         [](const auto &test) { return test.param.name; });

} // namespace
} // namespace conebeam::test
