#include "datastage/compare/svg.hpp"

#include <fmt/core.h>

#include <cmath>

#include "datastage/sys/figures.hpp"

namespace datastage {

std::string html_text(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    switch (letter) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      default: html += letter;
    }
  }
  return html;
}

std::string svg_element(double width, double height, std::string_view content) {
  return fmt::format("<svg role=\"img\" viewBox=\"0 0 {} {}\">{}</svg>\n", width, height, content);
}

std::string rate_label(double bytes_per_second) { return decimal_units(bytes_per_second, "/s"); }

ChartAxis::ChartAxis(double most, double first_pixel, double last_pixel)
    : first_{first_pixel}, last_{last_pixel} {
  if (most <= 0) most = 1;
  // The smallest round step of which six reach `most`.
  const double decade = std::pow(10, std::floor(std::log10(most / 5)));
  for (const int multiple : {10, 5, 2, 1}) {
    if (decade * multiple * 6 >= most) step_ = decade * multiple;
  }
  steps_ = static_cast<int>(std::ceil(most / step_));
}

std::string ChartAxis::across(double top, double bottom, Label label) const {
  std::string svg;
  for (int tick = 0; tick <= steps_; ++tick) {
    const double x = (*this)(tick * step_);
    svg += fmt::format(R"(<path class="grid" d="M{:.1f} {}V{}"/><text x="{:.1f}" y="{}">{}</text>)", x, top,
                       bottom, x, bottom + 16, label(tick * step_));
  }
  return svg;
}

std::string ChartAxis::upward(double left, double right, Label label) const {
  std::string svg;
  for (int tick = 0; tick <= steps_; ++tick) {
    const double y = (*this)(tick * step_);
    svg +=
        fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/><text class="end" x="{}" y="{:.1f}">{}</text>)",
                    left, y, right, left - 6, y + 4, label(tick * step_));
  }
  return svg;
}

}  // namespace datastage
