#include "engine/layers/sequential.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/layers/background.hpp"

namespace lockstep {

Sequential::Sequential(std::vector<Entry> entries, const ParameterStore& store)
    : entries_(std::move(entries)), store_(store) {
  require(!entries_.empty(), "a sequence of layers has a layer");
}

void Sequential::forward(LayerPass& pass, const Context& context) const {
  const DType operand = operand_type(store_.precision());
  ConstMatrix x = pass.x;
  int open_span = -1;
  pass.inner.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    begin_span(Activity::forward, entry.first, open_span, context);
    if (context.background != nullptr) context.background->finish_up_to(entry.end - 1);
    if (x.dtype != operand) x = pass.saved.emplace_back(converted(x, operand, context));
    LayerPass& inner = pass.nest(x);
    inner.y_type = &entry == &entries_.back() ? pass.y_type : operand;
    entry.layer->forward(inner, context);
    x = inner.y;
    require(x.present(), "a layer's forward sets pass.y");
  }
  pass.y = x.dtype == pass.y_type ? std::move(pass.inner.back().y) : converted(x, pass.y_type, context);
}

Tensor Sequential::backward(LayerPass& pass, ConstMatrix dy, bool wants_dx, const Context& context) const {
  require(pass.inner.size() == entries_.size(), "a pass goes forward once, and then backward once");
  Tensor output = std::move(pass.y);
  if (!pass.inner.back().y.view().present()) pass.inner.back().y = std::move(output);  // forward only lent it
  Tensor gradient = std::move(pass.dy);
  int open_span = -1;
  for (std::size_t position = entries_.size(); position > 0; --position) {
    const Entry& entry = entries_[position - 1];
    LayerPass inner = std::move(pass.inner.back());  // its memory comes free at the end of this round
    pass.inner.pop_back();
    begin_span(Activity::backward, std::max(entry.first, entry.end - 1), open_span, context);
    if (dy.dtype != inner.x.dtype) dy = gradient = converted(dy, inner.x.dtype, context);
    inner.dy = std::move(gradient);
    const bool needs_dx = position > 1 || wants_dx;
    dy = gradient = entry.layer->backward(inner, dy, needs_dx, context);
    if (needs_dx) require_shape(dy, inner.x.rows, inner.x.cols, "dx", position);
    if (context.background != nullptr) context.background->keep(std::make_shared<LayerPass>(std::move(inner)));
    if (!context.on_gradients) continue;
    for (const int number : entry.own) context.on_gradients(number);  // these travel while the layers below run
  }
  if (context.background != nullptr) context.background->finish();
  return gradient;
}

std::vector<int> Sequential::layers_after_room() const {
  std::vector<int> numbers;
  for (const Entry& entry : entries_) {
    if (entry.layer->leaves_room() && entry.end < store_.layer_count()) numbers.push_back(entry.end);
  }
  return numbers;
}

bool Sequential::replayable() const {
  return std::ranges::all_of(entries_, [](const Entry& entry) { return entry.layer->replayable(); });
}

// A layer without parameters is timed with the next one that has some, or else with the last.
void Sequential::begin_span(Activity activity, int number, int& open, const Context& context) const {
  number = std::min(number, store_.layer_count() - 1);
  if (std::exchange(open, number) != number) context.spans.begin(context.stream, activity, number);
}

void require_shape(ConstMatrix matrix, Index rows, Index cols, const char* name, std::size_t position) {
  if (matrix.rows == rows && matrix.cols == cols) return;
  throw std::logic_error(fmt::format("the {} of the model's layer {} is {} x {}, and should be {} x {}", name, position,
                                     matrix.rows, matrix.cols, rows, cols));
}

}  // namespace lockstep
