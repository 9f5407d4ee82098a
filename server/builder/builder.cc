#include "builder/builder.h"

#include <algorithm>
#include <ranges>

#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "base/refusal.h"
#include "builder/fold.h"
#include "builder/infer.h"
#include "builder/shortcuts.h"
#include "builder/validate.h"

namespace opsmith {
namespace {

thread_local Builder* current_builder = nullptr;

size_t HashOf(const Call& call) {
  size_t hash = absl::HashOf(call.schema, call.inputs, call.output_count);
  for (const Attribute& attribute : call.attributes)
    hash = absl::HashOf(hash, attribute.value.Hash());
  return hash;
}

bool IsRandom(const Call& call) {
  return call.schema->name.starts_with("Random") || call.Is("Bernoulli") ||
         call.Is("Multinomial") || call.Is("Dropout");
}

bool Repeats(const Call& call, const Call& earlier) {
  return call.schema == earlier.schema && call.inputs == earlier.inputs &&
         call.attributes == earlier.attributes && call.output_count == earlier.output_count &&
         !IsRandom(call);
}

}  // namespace

Builder::Builder(Arena& arena, Interceptor interceptor)
    : arena_(arena),
      interceptor_(std::move(interceptor)),
      outer_(std::exchange(current_builder, this)) {
  scopes_.push_back({.block = &arena.NewBlock()});
}

Builder::~Builder() { current_builder = outer_; }

Builder& Builder::Current() {
  Expect(current_builder != nullptr, "no graph is being built");
  return *current_builder;
}

Value Builder::Input(Facts facts, std::string_view name) {
  const Value input = arena_.NewValue(std::move(facts), &block());
  input->name = name;
  block().inputs.push_back(input);
  Remember(input, input->facts);
  return input;
}

Value Builder::Constant(Tensor tensor, std::string_view name) {
  Value& constant = constants_[tensor.Key().append(preserves_names_ ? name : "")];
  if (!constant) constant = arena_.NewConstant(std::move(tensor), name);
  return constant;
}

Values Builder::Emit(Call call) {
  while (call.inputs.size() > call.schema->min_inputs && !call.inputs.back())
    call.inputs.pop_back();
  std::erase_if(call.attributes,
                [](const Attribute& attribute) { return attribute.value.is_none(); });
  Validate(call);
  const OutputFacts facts = Infer(call, arena_.symbols());
  return Emit(std::move(call), facts);
}

Values Builder::Emit(Call call, const OutputFacts& facts) {
  const bool is_preserved = preserved_ == std::pair(call.schema->name, call.input(0));
  std::optional<Values> results = is_preserved ? std::nullopt : Reuse(call, facts);
  if (!results && interceptor_) results = interceptor_(call, facts);
  if (results) {
    Expect(results->size() >= facts.size(), "a replacement of {} lacks results", call.schema->name);
    results->resize(facts.size());
    for (size_t i = 0; i < facts.size(); ++i) Refine((*results)[i], facts[i]);
    return *results;
  }
  // Merging two sequences could call for an Identity, which takes none before 14.
  if (is_preserved || facts.front().type.dtype == DType::kUnknown)
    return Append(std::move(call), facts).outputs;
  const size_t hash = HashOf(call);
  for (const Scope& scope : scopes_) {
    const auto earlier = scope.nodes_by_hash.find(hash);
    if (earlier != scope.nodes_by_hash.end() && Repeats(call, *earlier->second)) {
      const Values& outputs = earlier->second->outputs;
      for (size_t i = 0; i < facts.size(); ++i) Remember(outputs[i], facts[i]);
      return outputs;
    }
  }
  const Node& node = Append(std::move(call), facts);
  scopes_.back().nodes_by_hash[hash] = &node;
  return node.outputs;
}

std::optional<Values> Builder::Reuse(const Call& call, const OutputFacts& facts) {
  if (const std::optional<Dims>& contents = facts.front().contents; contents && facts.size() == 1) {
    const int64_t rank = std::ssize(facts.front().type.shape.value());
    if (AllConstant(*contents)) {
      const Ints elements = Constants(*contents);
      return Values{Constant(Tensor::Of(DType::kInt64, Ints(rank, std::ssize(elements)),
                                        std::vector(elements.begin(), elements.end())))};
    }
    if (const Value known = FindContents(*contents, rank)) return Values{known};
  }
  if (facts.front().type.dtype == DType::kUnknown) return std::nullopt;
  if (const Value shortcut = Shortcut(call, facts.front().type)) return Values{shortcut};
  return Fold(call, facts, kAlwaysFoldedBytes);
}

Values Builder::Blocked(const Diagnostic* blocker, Values inputs, const OutputFacts& facts,
                        Attributes attributes) {
  std::erase_if(attributes,
                [](const Attribute& attribute) { return !attribute.value.Is<Block*>(); });
  Node& node = Append({nullptr, std::move(inputs), std::move(attributes), facts.size()}, facts);
  node.blocker = blocker;
  return node.outputs;
}

Value Builder::Unavailable(Code code, std::string reason) {
  return Blocked(arena_.Keep(Diagnostic{code, std::move(reason), origin_}), {}, {Facts()}).front();
}

Values Builder::Foreign(const Target& target, Values inputs, const OutputFacts& facts,
                        Attributes attributes) {
  Node& node = Append({nullptr, std::move(inputs), std::move(attributes), facts.size()}, facts);
  node.target = &target;
  return node.outputs;
}

Node& Builder::Append(Call call, const OutputFacts& facts) {
  CheckNodeCount(++node_count_);
  Node& node = arena_.NewNode(block(), origin_);
  static_cast<Call&>(node) = std::move(call);
  for (const Facts& output_facts : facts) {
    const Value output = node.outputs.emplace_back(arena_.NewValue(output_facts, &block()));
    output->producer = &node;
    Remember(output, output_facts);
  }
  return node;
}

Block* Builder::InBlock(absl::FunctionRef<Values()> body, Block* resumed) {
  scopes_.push_back(resumed != nullptr ? std::move(closed_scopes_.at(resumed))
                                       : Scope{.block = &arena_.NewBlock()});
  const absl::Cleanup leave = [this, origin = origin_] {
    const Block* closed = &block();
    closed_scopes_.insert_or_assign(closed, std::move(scopes_.back()));
    scopes_.pop_back();
    origin_ = origin;
  };
  block().outputs = body();
  return &block();
}

void Builder::Refine(Value value, const Facts& facts) {
  Facts& known = value->facts;
  if (Contradicts(known.type, facts.type)) {
    Expect(false, "a result is {}, but should be {}", ToString(known.type), ToString(facts.type));
  }
  Remember(value, facts);
  // What a branch learns of an outer value need not hold outside that branch.
  if (value->block != &block() || value->producer == nullptr) return;
  if (known.type.dtype == DType::kUnknown) known.type.dtype = facts.type.dtype;
  if (!known.type.shape) {
    known.type.shape = facts.type.shape;
  } else if (facts.type.shape) {
    for (auto [dim, other] : std::views::zip(*known.type.shape, *facts.type.shape)) {
      if (!dim.is_constant() && (IsNamed(other) || !IsNamed(dim))) dim = other;
    }
  }
  if (facts.contents) known.contents = facts.contents;
  known.non_negative |= facts.non_negative;
}

// Notes how each size in `facts` can be had at run time. The first source wins, which favours the
// model's inputs.
void Builder::Remember(Value value, const Facts& facts) {
  if (!facts.type.shape) return;
  const Dims& shape = *facts.type.shape;
  Scope& scope = scopes_.back();
  if (facts.contents) scope.by_contents.try_emplace({*facts.contents, std::ssize(shape)}, value);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis].is_constant() || !scope.by_size.try_emplace(shape[axis], value, axis).second)
      continue;
    const Terms& terms = shape[axis].polynomial()->terms;
    const bool has_offset = terms.back().factors.empty();
    if (terms.size() != (has_offset ? 2 : 1) || terms[0].factors.size() != 1) continue;
    if (terms[0].factors[0]->kind != Atom::Kind::kSymbol) continue;
    scope.by_size.try_emplace(arena_.symbols().Sum({{1, terms[0].factors}}), value, axis,
                              terms[0].coefficient, has_offset ? terms[1].coefficient : 0);
  }
}

void Builder::AssumeNotOne(std::span<const Dim> sizes) {
  for (const Dim size : sizes) {
    if (!size.is_constant() && !SurelyDifferent(size, 1)) sizes_assumed_not_one_.push_back(size);
  }
}

Value Builder::FindContents(const Dims& contents, int64_t rank) const {
  for (const Scope& scope : scopes_) {
    const auto found = scope.by_contents.find({contents, rank});
    if (found != scope.by_contents.end()) return found->second;
  }
  return {};
}

std::optional<Builder::SizeSource> Builder::FindSize(Dim size) const {
  for (const Scope& scope : scopes_) {
    const auto found = scope.by_size.find(size);
    if (found != scope.by_size.end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace opsmith
