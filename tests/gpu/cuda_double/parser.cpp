// Reads the PTX that LLVM writes for one kernel.
#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>

#include "ptx.h"

namespace {

using Words = std::vector<std::string>;

#define OPCODE_ENTRY(name) {#name, op_##name},
#define MODIFIER_ENTRY(name) {#name, m_##name},
const std::map<std::string, Opcode> opcodes = {OPCODES(OPCODE_ENTRY){"barrier", op_bar}};
const std::map<std::string, Modifier> modifiers = {MODIFIERS(MODIFIER_ENTRY)};
const std::map<std::string, Space> spaces = {
    {"global", GLOBAL}, {"shared", SHARED}, {"local", LOCAL}, {"const", TABLES}, {"param", PARAMS}};
// Threads take turns, so these change nothing. `approx`, `full` and `ftz` are missing on purpose.
const Words ignored = {"uni", "to",  "sync", "aligned", "volatile", "relaxed", "acquire", "release",
                       "acq_rel", "sc", "cta", "gpu", "sys", "gl", "v2", "v4"};

Words split(const std::string &text, const char *separators) {
  Words words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string::npos;) {
    size_t end = text.find_first_of(separators, at);
    words.push_back(text.substr(at, end - at));
    at = end;
  }
  return words;
}

Type type_named(const std::string &word) {
  if (word == "pred") return {'u', 1};
  bool is_type = word.size() > 1 && strchr("busf", word[0]) &&
                 word.find_first_not_of("0123456789", 1) == std::string::npos;
  return is_type ? Type{word[0], std::stoi(word.substr(1))} : Type{};
}

u64 literal(const std::string &word) {
  bool is_bits = word.size() > 2 && word[0] == '0' && strchr("fdFD", word[1]);
  return is_bits ? std::stoull(word.substr(2), nullptr, 16) : std::stoull(word, nullptr, 0);
}

class Parser {
 public:
  Kernel read(const std::string &text) {
    kernel_.registers.resize(SPECIALS);
    std::string statement;
    for (const std::string &whole : split(text, "\n")) {
      std::string line = whole.substr(0, whole.find("//"));
      Words words = split(line, " \t(),");
      if (words.empty() || (statement.empty() && header(words))) continue;
      statement += line + " ";
      for (size_t end; (end = statement.find(';')) != std::string::npos;) {
        this->statement(statement.substr(0, end));
        statement.erase(0, end + 1);
      }
      statement.erase(0, statement.find_first_not_of(" \t{}"));
    }
    for (auto &[position, label] : jumps_) {
      for (const std::string &target : jump_tables_.count(label) ? jump_tables_[label] : Words{label})
        kernel_.code[position].targets.push_back(labels_.at(target));
    }
    if (kernel_.name.empty()) throw std::runtime_error("there is no kernel");
    return kernel_;
  }

 private:
  // Takes a line that has no semicolon, and returns whether this is one.
  bool header(const Words &words) {
    const std::string &first = words[0];
    if (first == ".visible" && words.at(1) == ".entry") {
      kernel_.name = words.at(2);
    } else if (first == ".param") {
      if (type_named(words.at(1).substr(1)).bits != 64) throw std::runtime_error("a short parameter");
      symbols_[words.back()] = (PARAMS << WINDOW_BITS) + 8 * kernel_.parameters++;
    } else if (first == ".maxntid" || first == ".reqntid") {
      kernel_.max_threads = std::stoi(words.at(1));
    } else if (first.back() == ':' && words.size() == 1) {
      labels_[first.substr(0, first.size() - 1)] = kernel_.code.size();
    } else {
      return first == ".version" || first == ".target" || first == ".address_size" ||
             first == ".minnctapersm" || first == ".maxnreg";
    }
    return true;
  }

  void statement(std::string text) {
    text.erase(0, text.find_first_not_of(" \t{}"));
    Words words = split(text, " \t,[]={}");
    if (words.empty() || words[0] == ".reg" || words[0] == ".pragma") return;
    if (words[0].back() == ':')
      jump_tables_[words[0].substr(0, words[0].size() - 1)] = Words(words.begin() + 2, words.end());
    else if (words[0][0] == '.')
      variable(words, text.find('[') != std::string::npos);
    else
      instruction(text);
  }

  // The words are those of `.shared .align 8 .b8 name[16] = {1, 2}`.
  void variable(const Words &words, bool is_array) {
    Space space = spaces.at(words[0].substr(1));
    size_t alignment = literal(words.at(2)), each = type_named(words.at(3).substr(1)).bits / 8;
    size_t size = each * (is_array ? literal(words.at(5)) : 1), tables = kernel_.tables.size();
    size_t &used = space == SHARED ? kernel_.shared_bytes : space == LOCAL ? kernel_.local_bytes : tables;
    size_t start = (used + alignment - 1) / alignment * alignment;
    used = start + size;
    kernel_.tables.resize(tables);
    symbols_[words.at(4)] = ((space == GLOBAL ? TABLES : space) << WINDOW_BITS) + start;
    for (size_t n = 5 + is_array; n < words.size(); n++, start += each) {
      u64 value = literal(words[n]);
      memcpy(&kernel_.tables.at(start), &value, each);
    }
  }

  void instruction(const std::string &text) {
    Instruction in;
    in.text = text;
    Words words = split(text, " \t,");
    auto word = words.begin();
    if (text[0] == '@') {
      in.guard_is_negated = text[1] == '!';
      in.guard = operand(word++->substr(1 + in.guard_is_negated));
    }
    describe(in, split(*word++, "."));
    if (in.opcode == op_bra || in.opcode == op_brx) {
      jumps_.emplace_back(kernel_.code.size(), words.back());
      words.pop_back();
    }
    for (; word < words.end(); word++) {
      if (word->front() == '{') in.vector_start = in.operands.size();
      Words parts = split(*word, "{}[]+");
      if (!parts.empty()) in.operands.push_back(operand(parts[0]));
      if (parts.size() > 1) in.offset = literal(parts[1]);
      if (word->back() == '}') in.vector_length = in.operands.size() - in.vector_start;
    }
    kernel_.code.push_back(in);
  }

  static void describe(Instruction &in, const Words &parts) {
    if (!opcodes.count(parts[0])) throw std::runtime_error("the double lacks " + in.text);
    in.opcode = opcodes.at(parts[0]);
    for (auto part = parts.begin() + 1; part != parts.end(); part++) {
      if (Type type = type_named(*part); type.kind)
        (in.type.kind ? in.source : in.type) = type;
      else if (spaces.count(*part))
        in.space = spaces.at(*part);
      else if (modifiers.count(*part))
        in.modifiers |= u64{1} << modifiers.at(*part);
      else if (!std::count(ignored.begin(), ignored.end(), *part))
        throw std::runtime_error("the double refuses ." + *part + " in " + in.text);
    }
    bool may_fuse = in.opcode == op_add || in.opcode == op_sub || in.opcode == op_mul;
    if (may_fuse && in.type.kind == 'f' && !in.has(m_rn))
      throw std::runtime_error("a driver may fuse " + in.text);
  }

  int operand(const std::string &word) {
    auto [found, is_new] = numbers_.emplace(word, kernel_.registers.size());
    if (is_new) {
      if (word.find_first_of(".|") != std::string::npos)
        throw std::runtime_error("the double lacks " + word);
      bool is_number = isdigit(word[0]) || word[0] == '-';
      kernel_.registers.push_back(symbols_.count(word) ? symbols_[word]
                                  : is_number          ? literal(word)
                                                       : 0xCDCDCDCDCDCDCDCD);
    }
    return found->second;
  }

  Kernel kernel_;
  std::map<std::string, int> labels_;
  std::map<std::string, int> numbers_ = {{"%tid.x", TID},       {"%ctaid.x", CTAID_X},
                                         {"%ctaid.y", CTAID_Y}, {"%ctaid.z", CTAID_Z},
                                         {"%ntid.x", NTID},     {"%laneid", LANEID}};
  std::map<std::string, u64> symbols_;
  std::map<std::string, Words> jump_tables_;
  std::vector<std::pair<size_t, std::string>> jumps_;
};

}  // namespace

Kernel parse(const std::string &text) { return Parser().read(text); }
