// Locale-independent conversion between numbers and text, with exact round trips.
#pragma once

#include <charconv>
#include <string>
#include <vector>

#include "Errors.h"

namespace doob {

template <class T>
std::string formatNumbers(const std::vector<T>& numbers) {
    std::string text;
    for (T number : numbers) {
        char buffer[32];
        if (!text.empty()) text += ' ';
        text.append(buffer, std::to_chars(buffer, buffer + sizeof(buffer), number).ptr);
    }
    return text;
}

template <class T>
std::string formatNumber(T number) {
    return formatNumbers<T>({number});
}

template <class T>
std::vector<T> parseNumbers(const std::string& text) {
    std::vector<T> numbers;
    for (const char *cursor = text.data(), *end = cursor + text.size(); cursor < end; cursor++) {
        auto result = std::from_chars(cursor, end, numbers.emplace_back());
        if (result.ec != std::errc())
            throwError("a serialized list has an invalid number at offset " +
                       formatNumber(cursor - text.data()) + ": '" +
                       text.substr(cursor - text.data(), 20) + "'");
        cursor = result.ptr;
    }
    return numbers;
}

}  // namespace doob
