#include "datastage/compare/charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "datastage/compare/svg.hpp"
#include "datastage/sys/text.hpp"

namespace datastage {
namespace {

std::string svg_name(std::string_view name) { return html_text(escaped(name)); }
std::string seconds_label(double seconds) { return fmt::format("{:.4g} s", seconds); }

/// Gives each name a colour as it first appears. The first eight can be told apart by colour-blind readers.
class ChartLegend {
 public:
  [[nodiscard]] std::string colour(const std::string& name) {
    constexpr std::array palette{"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                 "#56b4e9", "#d55e00", "#8c8c8c", "#c9bb1e"};
    const auto index = static_cast<std::size_t>(std::ranges::find(names_, name) - names_.begin());
    if (index == names_.size()) names_.push_back(name);
    if (index < palette.size()) return palette[index];
    constexpr std::size_t golden_angle = 137;  // It keeps successive hues far apart.
    return fmt::format("hsl({} 50% 45%)", index * golden_angle % 360);
  }

  [[nodiscard]] std::string html() {
    std::string items;
    for (const std::string& name : names_) {
      items += fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", colour(name), svg_name(name));
    }
    return fmt::format("<p class=\"legend\">{}</p>\n", items);
  }

 private:
  std::vector<std::string> names_;
};

constexpr double bar_height = 20;

std::string svg_bar(double left, double right, double top, std::string_view colour, std::string_view tip) {
  return fmt::format(
      R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"><title>{}</title></rect>)", left, top,
      right - left, bar_height, colour, tip);
}

/// A named row for each variant, which `draw(variant, axis, top)` fills.
std::string bar_rows(const std::vector<Variant>& variants, double most, ChartAxis::Label label,
                     const auto& draw) {
  constexpr double width = 1100;
  constexpr double row_height = 30;
  std::size_t longest_name = 0;
  for (const Variant& variant : variants) longest_name = std::max(longest_name, escaped(variant.name).size());
  const double left = std::clamp(8 * static_cast<double>(longest_name) + 16, 60.0, width / 3);
  const ChartAxis axis{most, left, width - 40};
  const double bottom = row_height * static_cast<double>(variants.size());

  std::string svg = axis.across(0, bottom, label);
  double top = (row_height - bar_height) / 2;
  for (const Variant& variant : variants) {
    svg += fmt::format(R"(<text class="end name" x="{}" y="{}">{}</text>)", left - 10, top + 14,
                       svg_name(variant.name));
    svg += draw(variant, axis, top);
    top += row_height;
  }
  return svg_element(width, bottom + 22, svg);
}

std::string nic_panel(const Measurement& run, RatePoint most, ChartLegend& legend) {
  constexpr double width = 540;
  constexpr double left = 70;
  constexpr double right = width - 22;
  constexpr double top = 10;
  constexpr double bottom = 170;
  const ChartAxis x{most.seconds, left, right};
  const ChartAxis y{most.bytes_per_second, bottom, top};
  std::string lines;
  for (const NicTraffic& nic : run.nics) {
    if (nic.timeline.empty()) continue;
    std::string steps;
    for (const RatePoint& point : nic.timeline) {
      steps += fmt::format("V{:.1f}H{:.1f}", y(point.bytes_per_second), x(point.seconds));
    }
    lines += fmt::format(R"(<path class="line" stroke="{}" d="M{} {}{}"><title>{}</title></path>)",
                         legend.colour(nic.name), left, bottom, steps, svg_name(nic.name));
  }
  if (lines.empty()) return "<p class=\"note\">This run has no NIC counters.</p>\n";
  return svg_element(width, bottom + 22,
                     x.across(top, bottom, seconds_label) + y.upward(left, right, rate_label) + lines);
}

}  // namespace

std::string rate_chart(const std::vector<Variant>& variants) {
  double most = 0;
  for (const Variant& variant : variants) most = std::max(most, variant.rates().back());
  return bar_rows(variants, most, rate_label, [](const Variant& variant, const ChartAxis& x, double top) {
    std::string svg =
        svg_bar(x(0), x(variant.median_rate()), top, "#56b4e9", rate_label(variant.median_rate()));
    for (const double rate : variant.rates()) {
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{}" r="3"/>)", x(rate), top + bar_height / 2);
    }
    return svg;
  });
}

std::string nic_charts(const std::vector<Variant>& variants) {
  RatePoint most;
  for (const Variant& variant : variants) {
    for (const NicTraffic& nic : variant.typical_run().nics) {
      for (const RatePoint& point : nic.timeline) {
        most = {std::max(most.seconds, point.seconds),
                std::max(most.bytes_per_second, point.bytes_per_second)};
      }
    }
  }
  ChartLegend legend;
  std::string panels;
  for (const Variant& variant : variants) {
    panels += fmt::format("<figure><figcaption>{}</figcaption>{}</figure>\n", svg_name(variant.name),
                          nic_panel(variant.typical_run(), most, legend));
  }
  return fmt::format("{}<div class=\"panels\">{}</div>\n", legend.html(), panels);
}

std::string phase_chart(const std::vector<Variant>& variants) {
  double most = 0;
  for (const Variant& variant : variants) {
    double total = 0;
    for (const Phase& phase : variant.typical_run().phases) total += phase.seconds;
    most = std::max(most, total);
  }
  ChartLegend legend;
  const auto draw = [&](const Variant& variant, const ChartAxis& x, double top) {
    std::string svg;
    double begin = 0;
    for (const Phase& phase : variant.typical_run().phases) {
      const double end = begin + phase.seconds;
      const std::string time = fmt::format("{:.2f} s", phase.seconds);
      svg += svg_bar(x(begin), x(end), top, legend.colour(phase.name), svg_name(phase.name) + ": " + time);
      if (x(end) - x(begin) > 50) {
        svg += fmt::format(R"(<text class="inside" x="{:.1f}" y="{}">{}</text>)", x((begin + end) / 2),
                           top + 14, time);
      }
      begin = end;
    }
    return svg;
  };
  const std::string chart = bar_rows(variants, most, seconds_label, draw);
  return legend.html() + chart;
}

}  // namespace datastage
