/* What conebeam has to say during the update of an ITK filter. C++17, header-only. */
#ifndef CONEBEAM_ITK_FINDINGS_H
#define CONEBEAM_ITK_FINDINGS_H

#include <algorithm>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include <itkObject.h>
#include <itkOutputWindow.h>

#include "conebeam/findings.h"
#include "conebeam/host.h"

namespace conebeam {

struct Finding {
  std::string code;     /* stable, as docs/checks.md lists; empty for a remark on the machine */
  cone_log_level level; /* a warning is a doubt, and a notice tells of what was put right */
  std::string message;  /* it ends in the code, in square brackets */
};

/* A filter's logger. It keeps each finding once, however many regions are computed, and passes it
 * to the host's logger. Without one, warnings go to ITK's output window. */
class FindingLog {
public:
  const std::vector<Finding> &GetFindings() const { return m_Findings; }

  void Clear() { m_Findings.clear(); }

  /* The result is valid as long as this object and `filter` are. */
  cone_logger MakeLogger(const itk::Object &filter, const cone_logger &host) {
    m_Filter = &filter;
    m_Host = host;
    m_Failure = nullptr;
    return {this, Write};
  }

  /* Call it after each call of the library. It throws what logging has thrown meanwhile, and under
   * `strict` the first warning that has a code. */
  void Verify(bool strict) {
    if (m_Failure) {
      std::rethrow_exception(std::exchange(m_Failure, nullptr));
    }
    for (const Finding &finding : m_Findings) {
      if (strict && finding.level == CONE_LOG_WARNING && !finding.code.empty()) {
        throw itk::ExceptionObject(__FILE__, __LINE__, finding.message);
      }
    }
  }

private:
  /* An exception cannot pass through C. */
  static void Write(void *user, cone_log_level level, const char *message) {
    auto *self = static_cast<FindingLog *>(user);
    try {
      self->Add(level, message);
    } catch (...) {
      self->m_Failure = std::current_exception();
    }
  }

  void Add(cone_log_level level, const char *message) {
    if (level != CONE_LOG_INFO) {
      if (std::any_of(m_Findings.begin(), m_Findings.end(),
                      [message](const Finding &known) { return known.message == message; })) {
        return;
      }
      char code[CONE_FINDING_CODE_SIZE];
      cone_finding_code(message, code);
      m_Findings.push_back({code, level, message});
    }
    if (m_Host.write) {
      m_Host.write(m_Host.user, level, message);
    } else if (level == CONE_LOG_WARNING && itk::Object::GetGlobalWarningDisplay()) {
      const std::string name = m_Filter->GetNameOfClass();
      itk::OutputWindowDisplayWarningText(("WARNING: " + name + ": " + message + "\n").c_str());
    }
  }

  const itk::Object *m_Filter = nullptr;
  cone_logger m_Host{};
  std::vector<Finding> m_Findings;
  std::exception_ptr m_Failure;
};

} // namespace conebeam

#endif
