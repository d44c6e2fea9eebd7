#pragma once

#include <string>
#include <string_view>

// What the charts share. page.cpp styles them.

namespace datastage {

/// Printable text as the content of an element.
[[nodiscard]] std::string html_text(std::string_view text);
[[nodiscard]] std::string svg_element(double width, double height, std::string_view content);
[[nodiscard]] std::string rate_label(double bytes_per_second);

/// Maps values from 0 to a round number, `most` or above, onto pixels.
class ChartAxis {
 public:
  using Label = std::string (*)(double);

  ChartAxis(double most, double first_pixel, double last_pixel);

  [[nodiscard]] double operator()(double value) const {
    return first_ + value / (step_ * steps_) * (last_ - first_);
  }

  /// Grid lines and their labels, for an axis that runs along the bottom or up the left.
  [[nodiscard]] std::string across(double top, double bottom, Label label) const;
  [[nodiscard]] std::string upward(double left, double right, Label label) const;

 private:
  double first_;
  double last_;
  double step_ = 1;
  int steps_ = 1;
};

}  // namespace datastage
