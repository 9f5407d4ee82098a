#include "formats/pickle_globals.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/strip.h"
#include "base/refusal.h"

namespace opsmith {
namespace {

using enum Object::Kind;

struct DTypeName {
  std::string_view storage;
  std::string_view dtype;
  int64_t number;
};

constexpr DTypeName kDTypes[] = {{"Byte", "uint8", 0},
                                 {"Char", "int8", 1},
                                 {"Short", "int16", 2},
                                 {"Int", "int32", 3},
                                 {"Long", "int64", 4},
                                 {"Half", "float16", 5},
                                 {"Float", "float32", 6},
                                 {"Double", "float64", 7},
                                 {"ComplexFloat", "complex64", 9},
                                 {"ComplexDouble", "complex128", 10},
                                 {"Bool", "bool", 11},
                                 {"BFloat16", "bfloat16", 15},
                                 {"", "uint16", 27},
                                 {"", "uint32", 28},
                                 {"", "uint64", 29}};

// From `torch.FloatStorage` or `torch.float32`.
Argument DTypeOf(std::string_view global) {
  global = absl::StripSuffix(absl::StripPrefix(global, "torch."), "Storage");
  for (const DTypeName& row : kDTypes) {
    if (!global.empty() && (global == row.storage || global == row.dtype))
      return TorchDType(row.number);
  }
  return TorchDType(-1);
}

int64_t IntOf(const Object& object) {
  CheckPickle(object.leaf.Is<Dim>());
  return object.leaf.AsInt();
}

Ints IntsOf(const Object& tuple) {
  CheckPickle(tuple.kind == kTuple && tuple.items.size() <= kMaxRank);
  Ints ints;
  for (const Object* item : tuple.items) ints.push_back(IntOf(*item));
  return ints;
}

// The arguments are a storage, an offset, sizes, strides, requires_grad, hooks, a dtype if the
// storage has none, and perhaps flags.
Value TensorOf(const Object& arguments, bool names_dtype, const PickleContext& context) {
  constexpr size_t kAfterHooks = 6;
  const Object& storage = Item(arguments, 0);
  CheckPickle(Item(storage, 0).leaf == Argument("storage") &&
              Item(storage, 2).leaf.Is<std::string_view>());
  const Argument dtype =
      DTypeOf((names_dtype ? Item(arguments, kAfterHooks) : Item(storage, 1)).name);
  const Ints shape = IntsOf(Item(arguments, 2));
  if (context.weights == nullptr) {
    CheckPickle(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }));
    return context.arena.NewValue(
        {{dtype.Is<DType>() ? dtype.AsDType() : DType::kUnknown, ToDims(shape)}}, nullptr);
  }
  const Object& last = *arguments.items.back();
  if (arguments.items.size() > kAfterHooks &&
      std::ranges::contains(last.items, Argument(true), &Object::leaf))
    Refuse(
        "a weight is a lazily negated or conjugated view; call resolve_neg() and resolve_conj() on "
        "it");
  return context.weights->Add({context.storage(Item(storage, 2).leaf.AsText()), dtype, shape,
                               IntsOf(Item(arguments, 3)), IntOf(Item(arguments, 1))},
                              "");
}

}  // namespace

void CheckPickle(bool holds) {
  if (!holds)
    Refuse(Code::kDamagedFile,
           "a pickle in the archive is damaged, or holds more than tensors, 64-bit numbers, text "
           "and plain containers; copy or save the file again");
}

void RefuseOwnState(std::string_view type) {
  Refuse(Code::kUnsupportedFormat,
         "the archive's {} restores its state by code of its own, as quantized and optimized "
         "modules do; save the plain float model",
         type);
}

void RefuseQuantized() {
  Refuse(Code::kUnsupportedFormat,
         "the archive holds a quantized model, which is not supported; save the float model, or "
         "quantize it for torch.export");
}

const Object& Item(const Object& tuple, size_t index) {
  CheckPickle(index < tuple.items.size());
  return *tuple.items[index];
}

Object* ApplyGlobal(const Object& global, const Object& arguments, const PickleContext& context) {
  const std::string_view name = global.name;
  // A member of one of TorchScript's enums is its class, applied to its bare value.
  if (name.starts_with("__torch__.") && arguments.kind == kLeaf)
    return context.arena.Keep(Object{.leaf = arguments.leaf, .name = name});
  CheckPickle(global.kind == kGlobal && arguments.kind == kTuple);
  if (name == "builtins.complex") {
    return context.arena.Keep(Object{.leaf = std::complex(Item(arguments, 0).leaf.AsDouble(),
                                                          Item(arguments, 1).leaf.AsDouble())});
  }
  if (name == "torch._utils._rebuild_tensor_v2" || name == "torch._utils._rebuild_tensor_v3")
    return context.arena.Keep(Object{.leaf = TensorOf(arguments, name.ends_with('3'), context)});
  if (name == "collections.OrderedDict" && arguments.items.empty())
    return context.arena.Keep(Object{.kind = kDict});
  // A tensor that has attributes. A subclass could mean anything by its elements.
  if (name == "torch._tensor._rebuild_from_type_v2" && Item(arguments, 1).name == "torch.Tensor" &&
      Item(arguments, 0).name != name)
    return ApplyGlobal(Item(arguments, 0), Item(arguments, 2), context);
  if (name.starts_with("torch._utils._rebuild_parameter") ||
      name.starts_with("torch.jit._pickle.") || name == "torch.device" || name == "torch.Size") {
    CheckPickle(!arguments.items.empty());
    // An empty list has only this to tell what it is a list of.
    if (arguments.items.front()->kind == kList) arguments.items.front()->name = name;
    return arguments.items.front();
  }
  if (name == "_codecs.encode") return context.arena.Keep(Object{.leaf = Opaque{"bytes"}});
  if (name.ends_with("_no_storage") || name.ends_with("_fake_tensor")) RefuseWeightWithoutData("");
  if (name == "torch._utils._rebuild_qtensor") RefuseQuantized();
  Refuse(Code::kUnsupportedFormat,
         "the archive holds an object made by {}, and opsmith runs no code from a file; keep only "
         "plain tensors in the model",
         name);
}

}  // namespace opsmith
