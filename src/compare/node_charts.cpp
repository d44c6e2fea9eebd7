#include "datastage/compare/node_charts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "datastage/compare/svg.hpp"
#include "datastage/sys/figures.hpp"

namespace datastage {
namespace {

/// The rates of one part, with the nodes in the job's order, so that a slow rack shows as a dip.
class NodePanel {
 public:
  NodePanel(const Report& report, const NodePart& part) : report_{report}, part_{part} {
    for (const NodeReport& node : report.nodes) {
      if (const auto rate = node.rates.*part.rate) rates_.push_back(*rate);
    }
  }

  [[nodiscard]] std::string html() const {
    if (rates_.size() < 2) return "";
    const double median = upper_median(rates_);
    // A few very fast nodes, as with a warm cache, must not flatten the rest.
    const double most = std::min(std::ranges::max(rates_), 2.5 * median);
    const ChartAxis y{most, bottom, top};
    std::string svg = y.upward(left, right, rate_label) + host_labels();
    svg += fmt::format(R"(<path class="median" d="M{} {:.1f}H{}"/>)", left, y(median), right);
    svg += dots(y) + slow_marks(y);
    return fmt::format(
        "<figure><figcaption class=\"part\">{} <span class=\"note\">median "
        "{}</span></figcaption>{}</figure>\n",
        part_.noun, rate_label(median), svg_element(width, bottom + 22, svg));
  }

 private:
  static constexpr double width = 540;
  static constexpr double left = 70;
  static constexpr double right = width - 10;
  static constexpr double top = 10;
  static constexpr double bottom = 150;
  static constexpr double letter_width = 7.5;

  [[nodiscard]] double x_of(std::size_t node) const {
    return left +
           (right - left) * (static_cast<double>(node) + 0.5) / static_cast<double>(report_.nodes.size());
  }

  /// A label that stays within the panel.
  [[nodiscard]] static std::string label(std::string_view style, double x, double y, std::string_view text) {
    const double half = letter_width * static_cast<double>(text.size()) / 2;
    return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", style,
                       std::max(half, std::min(x, width - half)), y, html_text(text));
  }

  /// As many as fit.
  [[nodiscard]] std::string host_labels() const {
    std::string svg;
    double free_from = 0;
    for (std::size_t at = 0; at < report_.nodes.size(); ++at) {
      const std::string_view host = report_.nodes[at].host;
      const std::string_view name = host.substr(0, host.find('.'));
      const double half = letter_width * static_cast<double>(name.size()) / 2;
      if (x_of(at) - half < free_from || x_of(at) + half > width) continue;
      svg += label("host", x_of(at), bottom + 16, name);
      free_from = x_of(at) + half + 2 * letter_width;
    }
    return svg;
  }

  [[nodiscard]] std::string dots(const ChartAxis& y) const {
    const double radius = std::clamp(200.0 / static_cast<double>(report_.nodes.size()), 1.5, 4.0);
    std::string svg;
    for (std::size_t at = 0; at < report_.nodes.size(); ++at) {
      const NodeReport& node = report_.nodes[at];
      const auto rate = node.rates.*part_.rate;
      if (!rate) continue;
      svg += fmt::format(
          R"(<circle class="node" cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}: {}</title></circle>)",
          x_of(at), std::max(top, y(*rate)), radius, html_text(node.host), rate_label(*rate));
    }
    return svg;
  }

  /// The slowest come first, and a name is left out where it would cover an earlier one.
  [[nodiscard]] std::string slow_marks(const ChartAxis& y) const {
    std::string rings;
    std::string names;
    std::vector<double> named_at;
    for (const SlowNode& slow : report_.slow_nodes) {
      const auto node = std::ranges::find(report_.nodes, slow.host, &NodeReport::host);
      if (slow.cause != part_.cause || node == report_.nodes.end()) continue;
      const double x = x_of(static_cast<std::size_t>(node - report_.nodes.begin()));
      rings +=
          fmt::format(R"(<circle class="slow" cx="{:.1f}" cy="{:.1f}" r="5"><title>{}: {}</title></circle>)",
                      x, y(slow.rate), html_text(slow.host), rate_label(slow.rate));
      const double room = letter_width * static_cast<double>(slow.host.size() + 1);
      if (std::ranges::any_of(named_at, [&](double other) { return std::abs(other - x) < room; })) continue;
      named_at.push_back(x);
      names += label("slow", x, y(slow.rate) - 14, slow.host);
    }
    return rings + names;
  }

  const Report& report_;
  const NodePart& part_;
  std::vector<double> rates_;
};

}  // namespace

std::string node_charts(const Report& report) {
  std::string panels;
  for (const NodePart& part : node_parts()) panels += NodePanel{report, part}.html();
  return panels.empty() ? "" : fmt::format("<div class=\"panels\">{}</div>\n", panels);
}

}  // namespace datastage
